package client_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// These need a cluster, so integration/api builds each as a program and checks what it prints.

// Submit a job, and tell a refusal from other errors.
func Example_submit() {
	cluster, err := client.New()
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	for _, partition := range []string{"batch", "nowhere"} {
		job, err := cluster.SubmitJob(context.Background(), &rpc.SubmitJobRequest{
			Spec: &rpc.JobSpec{
				Name: "hello", Partitions: []string{partition}, WorkDir: []byte("/"), Stdout: []byte("/dev/null"),
				Resources: &rpc.Resources{CpusPerTask: 2, TimeLimit: durationpb.New(10 * time.Minute)},
			},
			Script:      []byte("#!/bin/sh\nhostname\n"),
			Environment: [][]byte{[]byte("PATH=/usr/bin:/bin")},
		})
		switch failure := rpc.FailureOf(err); {
		case failure != nil:
			fmt.Println("refused for", failure.Field)
		case err != nil:
			fmt.Println(err)
		default:
			fmt.Println("submitted job", job.JobId)
		}
	}
}

// Run an array, and wait for all its tasks.
func ExampleClient_Wait() {
	ctx := context.Background()
	cluster, err := client.New()
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	job, err := cluster.SubmitJob(ctx, &rpc.SubmitJobRequest{
		Spec: &rpc.JobSpec{
			WorkDir: []byte("/"), Stdout: []byte("/dev/null"),
			Array: &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{First: 0, Last: 3}}},
		},
		Script: []byte("#!/bin/sh\nexit $SLURM_ARRAY_TASK_ID\n"),
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	end, err := cluster.Wait(ctx, job.JobId)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(end.State.Name(), "with the highest exit code", end.ExitCode)
}

// Follow one job from its submission to its end.
func ExampleClient_Events() {
	ctx := context.Background()
	cluster, err := client.New()
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	job, err := cluster.SubmitJob(ctx, &rpc.SubmitJobRequest{
		Spec:   &rpc.JobSpec{WorkDir: []byte("/"), Stdout: []byte("/dev/null")},
		Script: []byte("#!/bin/sh\n"),
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	for event, err := range cluster.Events(ctx, &rpc.WatchRequest{FromOldest: true, JobIds: []uint64{job.JobId}}) {
		if err != nil {
			fmt.Println(err)
			return
		}
		change := event.GetJob()
		fmt.Println(change.Kind.Name(), change.State.Name())
		if change.State.Finished() {
			return
		}
	}
}
