// Package controllers tests the group of controllers while its members fail and change: killed and frozen leaders,
// restarts, repeated requests, added and removed members, disks that hang, and the metrics that show all this. It
// holds only tests.
//
// Package recovery tests the loss of stored data.
package controllers
