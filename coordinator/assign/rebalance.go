package assign

import (
	"cmp"
	"slices"

	"millrace/internal/topic"
)

// Two workers count as even while they differ by less than this share of the busier one's load,
// or by less than this many bytes a second. Below that, a move would only chase noise.
const (
	evenShare = 0.2
	evenBytes = 1024
)

// leastLoad tells an idle partition, whose measured load fades but never reaches 0.
const leastLoad = 1

// Loads holds bytes a second, by connector and partition.
type Loads map[string]map[topic.Partition]float64

// Move is one partition's change of worker.
type Move struct {
	Connector string
	Partition topic.Partition
	From, To  string
	Load      float64
}

// Rebalance moves partitions until the workers' loads are even; partitions without a load stay.
// With any move it pins every plan, or evening out by count would undo it.
func Rebalance(s Snapshot, loads Loads) ([]Plan, []Move) {
	s.Connectors = slices.Clone(s.Connectors)
	plans := Plans(s)
	for i := range plans {
		s.Connectors[i].Plan = plans[i]
	}
	layouts := s.layouts()
	workers := make([]*scale, len(s.Workers))
	for w := range workers {
		workers[w] = &scale{index: w}
		for _, l := range layouts {
			for _, p := range l.shares[w] {
				if load := loads[l.Name][p]; load >= leastLoad {
					workers[w].put(&weight{l, p, load, w})
				}
			}
		}
	}
	for evenOut(workers) {
	}

	var moves []Move
	for _, worker := range workers {
		for _, x := range worker.weights {
			if x.home != worker.index {
				moves = append(moves, Move{x.layout.Name, x.partition, s.Workers[x.home], s.Workers[worker.index], x.load})
			}
		}
	}
	if len(moves) == 0 {
		return plans, nil
	}
	slices.SortFunc(moves, func(a, b Move) int {
		return cmp.Or(cmp.Compare(a.Connector, b.Connector), a.Partition.Compare(b.Partition))
	})
	for i, l := range layouts {
		plans[i] = l.plan(s)
		plans[i].Pin = s.pin(l.Connector)
	}
	return plans, moves
}

// weight is a partition with a load.
type weight struct {
	layout    *layout
	partition topic.Partition
	load      float64
	home      int
}

// scale is what one worker carries.
type scale struct {
	index   int
	weights []*weight
	load    float64
}

func (s *scale) put(x *weight) {
	s.weights = append(s.weights, x)
	s.load += x.load
}

func (s *scale) give(x *weight, to *scale) {
	s.weights = slices.DeleteFunc(s.weights, func(y *weight) bool { return y == x })
	s.load -= x.load
	to.put(x)
	shares := x.layout.shares
	shares[s.index] = slices.DeleteFunc(shares[s.index], func(p topic.Partition) bool { return p == x.partition })
	shares[to.index] = append(shares[to.index], x.partition)
}

// canGive reports whether the move stays within tasks.max.
func (s *scale) canGive(x *weight, to *scale) bool {
	l := x.layout
	if l.TasksMax == 0 || len(l.shares[to.index]) > 0 || len(l.shares[s.index]) == 1 {
		return true
	}
	tasks := 0
	for _, share := range l.shares {
		tasks += min(len(share), 1)
	}
	return tasks < l.TasksMax
}

// evenOut makes one move or swap, between the most uneven workers that have one.
func evenOut(workers []*scale) bool {
	slices.SortStableFunc(workers, func(a, b *scale) int { return cmp.Compare(a.load, b.load) })
	for _, busy := range slices.Backward(workers) {
		for _, idle := range workers {
			gap := busy.load - idle.load
			if gap < max(evenShare*busy.load, evenBytes) {
				break
			}
			if busy.shed(idle, gap, []*weight{{}}) || busy.shed(idle, gap, idle.weights) {
				return true
			}
		}
	}
	return false
}

// shed gives away the weight that, in exchange for one of those offered, best closes the gap.
// An empty weight stands for nothing in exchange.
func (s *scale) shed(to *scale, gap float64, offered []*weight) bool {
	var give, take *weight
	best := 0.0
	for _, x := range s.weights {
		for _, y := range offered {
			shift := x.load - y.load
			// Shifting nearly the whole gap only turns it around, and a swap must be worth two moves.
			if shift > 0.9*gap || y.layout != nil && shift < 0.1*gap {
				continue
			}
			if gain := min(shift, gap-shift); gain > best && s.canGive(x, to) && (y.layout == nil || to.canGive(y, s)) {
				give, take, best = x, y, gain
			}
		}
	}
	if give == nil {
		return false
	}
	s.give(give, to)
	if take.layout != nil {
		to.give(take, s)
	}
	return true
}
