package sched

import (
	"encoding/binary"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// cacheBudget bounds the bytes that a site's compiled shapes and their pools take.
const cacheBudget = 64 << 20

// shapeSource is what a shape is made from.
type shapeSource struct {
	key       string // its fsm.Class.ShapeKey, and any spareUse, tenant and magnetic reservation
	partition string
	resources *rpc.Resources // whose own figures do not count
	failures  fsm.Failures
	figures   fsm.Figures
	spareUse  spareUse
	tenant    tenant
	attracted bool // its jobs did not ask for the reservation that its resources name
}

// sourceOf returns the source of a job that has failed nowhere.
func sourceOf(partition string, resources *rpc.Resources) shapeSource {
	return shapeSource{key: fsm.ShapeKey(partition, resources, fsm.Failures{}), partition: partition, resources: resources, figures: fsm.FiguresOf(resources)}
}

// shapeID identifies a compiled shape.
type shapeID struct {
	key           string
	reservedNodes string // see confinementKey
	mostMemory    uint64 // see memoryStep
}

// shapeCache has a site's compiled shapes. When it is full, it drops as many as it must, at random. Passes go through
// the shapes in one order, so the least recently used would be the very next.
type shapeCache struct {
	mu       sync.Mutex
	shapes   map[shapeID]*shape
	pools    map[string]*pool
	bytes    int
	compiled int // how many shapes it has been given
}

// compiled returns the shape that serves a source, whatever its times, and any other with nearly the same memory. The advance
// reservation that it names may be nil.
func (s *site) compiled(src shapeSource, reservation *rpc.Reservation) *shape {
	id := shapeID{src.key, confinementKey(reservation), s.memoryStep(src)}
	if known := s.shapeCache.get(id); known != nil {
		return known
	}
	compiled := s.compile(src, reservation)
	compiled.id = id
	return s.shapeCache.add(compiled)
}

func (c *shapeCache) get(id shapeID) *shape {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shapes[id]
}

// add returns the shape, or an equal one that came first.
func (c *shapeCache) add(s *shape) *shape {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.shapes[s.id]; known != nil {
		return known
	}
	if s.pool != nil {
		s.pool = c.share(s.pool)
	}
	c.compiled++
	c.bytes += s.bytes()
	for _, other := range c.shapes {
		if c.bytes <= cacheBudget {
			break
		}
		c.drop(other)
	}
	c.shapes[s.id] = s
	return s
}

// share returns the one pool that has these nodes.
func (c *shapeCache) share(p *pool) *pool {
	key := append([]byte(p.queue.partition+"\x00"+p.queue.reservation), 0)
	for _, word := range p.set {
		key = binary.LittleEndian.AppendUint64(key, word)
	}
	if known := c.pools[string(key)]; known != nil {
		p = known
	} else {
		p.key = string(key)
		c.pools[p.key] = p
		c.bytes += p.bytes()
	}
	p.users++
	return p
}

func (c *shapeCache) drop(s *shape) {
	delete(c.shapes, s.id)
	c.bytes -= s.bytes()
	if s.pool == nil {
		return
	}
	s.pool.users--
	if s.pool.users == 0 {
		delete(c.pools, s.pool.key)
		c.bytes -= s.pool.bytes()
	}
}

// bytes is at least what a shape keeps in memory, without its pool. Its resources outlast their job here.
func (s *shape) bytes() int {
	const fixed, perCharacter, perNamedNode = 2048, 64, 48
	perSet := 64 + len(s.site.nodes)/8
	return fixed + len(s.id.key) + 2*proto.Size(s.resources) + perCharacter*featureText(s.resources) + perSet*len(s.preference) + s.terms.bytes(perSet) +
		8*(len(s.excluded)+len(s.within)+len(s.listed)+cap(s.kinds)) + 4*(cap(s.named)+cap(s.failed)+cap(s.lacking)) + perNamedNode*(len(s.namedTasks)+len(s.reservedCPUs))
}

func (p *pool) bytes() int { return 256 + 4*cap(p.nodes) + 2*len(p.key) }
