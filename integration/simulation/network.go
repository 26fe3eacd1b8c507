package simulation

import (
	"slices"
	"time"
)

// epoch is the true time of day when a run begins.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// host is a machine: its place in the network, and its clocks.
type host struct {
	world *world
	name  string
	rate  float64       // of its monotonic clock
	skew  time.Duration // of its time of day
	cut   map[*host]int // how many faults drop what it sends to each other host
}

func (w *world) newHost(name string) *host {
	h := &host{world: w, name: name, rate: pick(w, 1, 0.98, 1.02), cut: map[*host]int{}}
	w.hosts = append(w.hosts, h)
	return h
}

// Now returns the host's time of day.
func (h *host) Now() time.Time { return epoch.Add(h.world.now + h.skew) }

// since returns what the host's monotonic clock has counted since a true time.
func (h *host) since(then time.Duration) time.Duration {
	return time.Duration(float64(h.world.now-then) * h.rate)
}

// actual returns how long the host's monotonic clock takes to count at least so much.
func (h *host) actual(length time.Duration) time.Duration {
	return time.Duration(float64(length)/h.rate) + time.Microsecond
}

func (h *host) talksWith(other *host) bool { return h.cut[other] == 0 && other.cut[h] == 0 }

// latency is how long a message takes between hosts.
func (w *world) latency() time.Duration {
	if w.congested > 0 && w.chance(0.3) {
		return w.upTo(pick(w, w.lease/10, w.lease/2, 2*w.lease))
	}
	return w.upTo(5 * time.Millisecond)
}

// datagram may lose, repeat and reorder what it carries.
func (w *world) datagram(from, to *host, deliver func()) {
	if from.cut[to] > 0 || w.congested > 0 && w.chance(0.2) {
		return
	}
	w.after(w.latency(), nil, deliver)
	if !w.healed && w.chance(0.05) {
		w.after(w.upTo(2*w.lease), nil, deliver)
	}
}

// pipe is one direction of a connection. It keeps order, and holds messages while the hosts are cut off.
type pipe struct {
	from, to *host
	receiver *process
	queue    []func()
	due      time.Duration // of the last message
	arrived  int           // how many of the queue would have been delivered but for a cut
	closed   bool          // by the receiver
}

func (p *pipe) send(deliver func()) {
	w, delay := p.from.world, p.from.world.instant()
	if p.from != p.to {
		delay = w.latency()
	}
	p.queue, p.due = append(p.queue, deliver), max(p.due, w.now+delay)
	w.after(p.due-w.now, p.receiver, func() {
		p.arrived++
		p.flush()
	})
}

func (p *pipe) flush() {
	for p.arrived > 0 && !p.closed && p.receiver.runs() && p.from.cut[p.to] == 0 {
		deliver := p.queue[0]
		p.queue, p.arrived = p.queue[1:], p.arrived-1
		deliver()
	}
}

// keepAlive delivers what cuts have held up, and has each end of a stream give up on a silent peer.
func (w *world) keepAlive() {
	for _, s := range slices.Clone(w.streams) {
		s.up.flush()
		s.down.flush()
		if s.up.from.talksWith(s.up.to) && s.up.receiver.runs() && s.down.receiver.runs() {
			s.heard = w.now
		}
		if w.now-s.heard > s.leaderPatience && s.up.receiver.runs() {
			s.End(nil)
		}
		if a := s.agent; a.runs() && (w.now-s.heard > s.agentPatience || a.knowsLater(s.term)) {
			a.hangUp(s)
		}
	}
	w.streams = slices.DeleteFunc(w.streams, func(s *stream) bool {
		return (s.up.closed || s.up.receiver.dead) && (s.down.closed || s.down.receiver.dead)
	})
}
