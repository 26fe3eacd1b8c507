// Package members looks after the controllers as a group: who has caught up, whether the quorum would
// stand without one, who takes over, and whether their states agree.
//
// Raft's own configuration is the one list of members. One that joins has no vote until autopilot has
// seen it keep up. Nothing is ever removed but by an operator.
package members
