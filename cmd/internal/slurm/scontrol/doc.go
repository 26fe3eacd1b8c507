// Package scontrol shows and changes jobs, nodes, partitions and reservations. It is not for outside programs.
//
// Words and keys ignore case and may be abbreviated, as in Slurm. A record is printed as Key=value words, with Slurm's
// keys in Slurm's order. A value that may hold spaces comes last on its line. No key that Quorate adds contains one of
// Slurm's keys, so a script that greps for a Slurm key matches nothing new.
//
// What Slurm has and Quorate lacks is refused by name, from the tables in refused.go.
package scontrol
