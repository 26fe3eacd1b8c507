package peer

import (
	"net"
	"strconv"
)

// RaftAddress returns where the controller with this API address serves Raft: one port higher.
func RaftAddress(address string) string {
	return shiftPort(address, 1)
}

// APIAddress is the inverse of RaftAddress.
func APIAddress(raftAddress string) string {
	return shiftPort(raftAddress, -1)
}

// GossipAddress returns where the daemon with this address gossips: two ports higher.
func GossipAddress(address string) string {
	return shiftPort(address, 2)
}

// RemoteAddress returns where the controller with this API address serves programs that have a token:
// three ports higher.
func RemoteAddress(address string) string {
	return shiftPort(address, 3)
}

// shiftPort leaves a malformed address as it is, for whatever listens or dials to refuse.
func shiftPort(address string, by int) string {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return address
	}
	number, err := strconv.Atoi(port)
	if err != nil {
		return address
	}
	return net.JoinHostPort(host, strconv.Itoa(number+by))
}
