// Package sreport is Slurm's sreport. It is not for outside programs.
//
// It keeps no rollups. Each report sums the jobs of the history, and the periods of nodes and reservations, between its start and
// its end. So it is exact to the second, and up to date.
//
//	sreport.go       the options, the conditions and the list of reports
//	units.go         -t
//	resources.go     -T
//	totals.go        what each account, user and QOS has used
//	usage.go         the reports that list those sums
//	capacity.go      what the nodes offered, and how much of that was down or reserved
//	utilization.go   cluster Utilization
//	private.go       refuses the reports that hidden jobs would falsify
//	series.go        an amount over time
//	sizes.go         job SizesByAccount
//	reservations.go  reservation Utilization
package sreport
