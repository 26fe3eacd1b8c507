// This program uses a client that oapi-codegen has made from Slurm's document. For each line of its input it submits, watches or
// cancels a job, and prints the outcome. It repeats no request that fails.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"time"

	"generated/slurm"
)

func main() {
	url, token, dir := os.Args[1], os.Args[2], os.Args[3]
	ctx := context.Background()
	client, err := slurm.NewClientWithResponses(url, slurm.WithRequestEditorFn(func(_ context.Context, r *http.Request) error {
		r.Header.Set("X-SLURM-USER-TOKEN", token)
		return nil
	}))
	if err != nil {
		log.Fatal(err)
	}
	var id string
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch step := lines.Text(); step {
		case "submit":
			answer, err := client.SlurmV0044PostJobSubmitWithResponse(ctx, slurm.V0044JobSubmitReq{Job: &slurm.V0044JobDescMsg{
				Script: new("#!/bin/sh\necho started >> starts; exec sleep 600\n"), CurrentWorkingDirectory: &dir, Environment: &[]string{"PATH=/usr/bin:/bin"},
				TimeLimit: &slurm.V0044Uint32NoValStruct{Set: new(true), Number: new(int32(10))},
			}})
			if err != nil || answer.JSON200 == nil {
				log.Fatalf("submit: %v %+v", err, answer)
			}
			id = fmt.Sprint(*answer.JSON200.JobId)
			fmt.Println(id)
		case "cancel":
			answer, err := client.SlurmV0044DeleteJobWithResponse(ctx, id, nil)
			if err != nil || answer.JSON200 == nil {
				log.Fatalf("cancel: %v %+v", err, answer)
			}
			fmt.Println(len(answer.JSON200.Status), "failures")
		default:
			watch(ctx, client, id, slurm.V0044JobInfoJobState(step))
			fmt.Println(step)
		}
	}
}

func watch(ctx context.Context, client *slurm.ClientWithResponses, id string, state slurm.V0044JobInfoJobState) {
	for range time.Tick(20 * time.Millisecond) {
		answer, err := client.SlurmV0044GetJobWithResponse(ctx, id, nil)
		if err != nil || answer.JSON200 == nil {
			log.Fatalf("watch: %v %+v", err, answer)
		}
		if slices.Contains(*answer.JSON200.Jobs[0].JobState, state) {
			return
		}
	}
}
