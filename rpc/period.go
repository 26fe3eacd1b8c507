package rpc

// Kind returns what kind of period it is.
func (p *Period) Kind() PeriodKind {
	switch {
	case p.GetReservation() != nil:
		return PeriodKind_PERIOD_KIND_RESERVATION
	case len(p.GetNode().GetConditions()) > 0:
		return PeriodKind_PERIOD_KIND_OUT_OF_SERVICE
	}
	return PeriodKind_PERIOD_KIND_IN_SERVICE
}
