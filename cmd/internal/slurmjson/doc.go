// Package slurmjson writes Slurm's JSON schema, in its versions v0.0.42 to v0.0.44. It is the one encoder behind the --json of
// Slurm's commands and behind quorate rest.
//
// An answer is a struct whose name ends in Response, and which embeds an [Envelope]. An [Encoder] makes answers from what the
// package view has fetched, and [Write] writes them:
//
//	encoder, err := slurmjson.NewEncoder(ctx, cluster, slurmjson.Latest)
//	jobs, err := view.Jobs(ctx, encoder, encoder.Style, &rpc.ListJobsRequest{Details: true})
//	response, err := encoder.Jobs(ctx, jobs)
//	err = slurmjson.Write(w, response, encoder.Version, slurmjson.Compact)
//
// The structs are the schema, and are read by reflection:
//
//   - A field's key is its json tag. The fields of an embedded struct count as its own.
//   - The tag since:"43" leaves a key out of the versions before that one. [Fields] applies both rules.
//   - Every other key is always written, since clients index keys without checking for them. A nil slice is written as [], and
//     a nil pointer as null. Where Quorate has no such thing, a key has the value that Slurm gives it when it is not set.
//   - A [Number] or a [Float] is Slurm's object of set, infinite and number.
//   - A [List] is an array whose items are made while they are written. A job takes several kB in this schema, so a long queue is
//     held only in the API's own form.
//
// What Slurm's schema has no key for, such as a job's attempts, is under the one further key quorate.
package slurmjson
