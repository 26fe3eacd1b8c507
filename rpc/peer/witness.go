package peer

import "slices"

// Witness is a node's name and the gossip address of its agent. Only one agent can listen at an address, so
// a new agent there knows that its predecessor has stopped vouching. It could not know that of an agent at another address.
type Witness struct {
	Name    string
	Address string // empty in a set of cluster version 1, whose witnesses are known by name alone
}

// NewWitnessSet returns the set of some witnesses, which are in order of name.
func NewWitnessSet(members []Witness) *WitnessSet {
	set := new(WitnessSet)
	for _, member := range members {
		set.Names, set.Addresses = append(set.Names, member.Name), append(set.Addresses, member.Address)
	}
	if !slices.ContainsFunc(members, func(member Witness) bool { return member.Address != "" }) {
		set.Addresses = nil
	}
	return set
}

// Members returns the witnesses of a set, which may be nil.
func (s *WitnessSet) Members() []Witness {
	members := make([]Witness, len(s.GetNames()))
	for i := range members {
		members[i].Name = s.Names[i]
		if i < len(s.Addresses) {
			members[i].Address = s.Addresses[i]
		}
	}
	return members
}

// Has reports whether this agent is one of the set's witnesses.
func (s *WitnessSet) Has(agent Witness) bool {
	return slices.ContainsFunc(s.Members(), func(member Witness) bool { return member.Is(agent) })
}

// Is reports whether this agent is the witness. A witness that has no address matches by its name alone.
func (w Witness) Is(agent Witness) bool {
	return w.Name == agent.Name && (w.Address == "" || w.Address == agent.Address)
}

// Equal reports whether two sets have the same witnesses. A nil set has none.
func (s *WitnessSet) Equal(other *WitnessSet) bool {
	return slices.Equal(s.GetNames(), other.GetNames()) && slices.Equal(s.GetAddresses(), other.GetAddresses())
}
