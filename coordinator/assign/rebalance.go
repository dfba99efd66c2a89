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

// minLoad is the load below which a partition counts as idle. A measured load decays, but never reaches 0.
const minLoad = 1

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
// If anything moves, it pins every plan. Otherwise Plans would even out the counts and undo the moves.
func Rebalance(s Snapshot, loads Loads) ([]Plan, []Move) {
	s.Connectors = slices.Clone(s.Connectors)
	plans := Plans(s)
	for i := range plans {
		s.Connectors[i].Plan = plans[i]
	}
	placements := s.placements()
	workers := make([]*workerLoad, len(s.Workers))
	for w := range workers {
		workers[w] = &workerLoad{index: w}
		for _, pl := range placements {
			for _, p := range pl.shares[w] {
				if load := loads[pl.Name][p]; load >= minLoad {
					workers[w].add(&partitionLoad{placement: pl, partition: p, load: load, from: w})
				}
			}
		}
	}
	for evenOut(workers) {
	}

	var moves []Move
	for _, worker := range workers {
		for _, x := range worker.partitions {
			if x.from != worker.index {
				moves = append(moves, Move{
					Connector: x.placement.Name,
					Partition: x.partition,
					From:      s.Workers[x.from],
					To:        s.Workers[worker.index],
					Load:      x.load,
				})
			}
		}
	}
	if len(moves) == 0 {
		return plans, nil
	}
	slices.SortFunc(moves, func(a, b Move) int {
		return cmp.Or(cmp.Compare(a.Connector, b.Connector), a.Partition.Compare(b.Partition))
	})
	for i, pl := range placements {
		plans[i] = pl.plan(s)
		plans[i].Pin = s.pin(pl.Connector)
	}
	return plans, moves
}

// partitionLoad is a partition with a load.
type partitionLoad struct {
	placement *placement
	partition topic.Partition
	load      float64
	// from is the index of the worker that had the partition before the rebalance.
	from int
}

// workerLoad is one worker's partitions that are not idle, and the sum of their loads.
type workerLoad struct {
	index      int
	partitions []*partitionLoad
	load       float64
}

func (w *workerLoad) add(x *partitionLoad) {
	w.partitions = append(w.partitions, x)
	w.load += x.load
}

func (w *workerLoad) move(x *partitionLoad, to *workerLoad) {
	w.partitions = slices.DeleteFunc(w.partitions, func(y *partitionLoad) bool { return y == x })
	w.load -= x.load
	to.add(x)
	shares := x.placement.shares
	shares[w.index] = slices.DeleteFunc(shares[w.index], func(p topic.Partition) bool { return p == x.partition })
	shares[to.index] = append(shares[to.index], x.partition)
}

// canMove reports whether the move stays within tasks.max.
func (w *workerLoad) canMove(x *partitionLoad, to *workerLoad) bool {
	pl := x.placement
	if pl.TasksMax == 0 || len(pl.shares[to.index]) > 0 || len(pl.shares[w.index]) == 1 {
		return true
	}
	tasks := 0
	for _, share := range pl.shares {
		tasks += min(len(share), 1)
	}
	return tasks < pl.TasksMax
}

// evenOut makes one move or swap, between the most uneven workers that have one.
func evenOut(workers []*workerLoad) bool {
	slices.SortStableFunc(workers, func(a, b *workerLoad) int { return cmp.Compare(a.load, b.load) })
	for _, busy := range slices.Backward(workers) {
		for _, idle := range workers {
			gap := busy.load - idle.load
			if gap < max(evenShare*busy.load, evenBytes) {
				break
			}
			nothingBack := []*partitionLoad{{}}
			if busy.moveBest(idle, gap, nothingBack) || busy.moveBest(idle, gap, idle.partitions) {
				return true
			}
		}
	}
	return false
}

// moveBest moves the partition that best closes the gap between two workers, in exchange for one of
// those offered. An empty partitionLoad stands for nothing in exchange.
func (w *workerLoad) moveBest(to *workerLoad, gap float64, offered []*partitionLoad) bool {
	var give, take *partitionLoad
	best := 0.0
	for _, x := range w.partitions {
		for _, y := range offered {
			shift := x.load - y.load
			isSwap := y.placement != nil
			// Shifting nearly the whole gap would only make the other worker the busy one. A swap costs
			// two moves, which a small shift is not worth.
			if shift > 0.9*gap || (isSwap && shift < 0.1*gap) {
				continue
			}
			gain := min(shift, gap-shift)
			if gain > best && w.canMove(x, to) && (!isSwap || to.canMove(y, w)) {
				give, take = x, y
				best = gain
			}
		}
	}
	if give == nil {
		return false
	}
	w.move(give, to)
	if take.placement != nil {
		to.move(take, w)
	}
	return true
}
