package assign

import (
	"cmp"
	"math"
	"slices"
)

// quotas says how many partitions of each connector each worker gets.
type quotas struct {
	placements []*placement
	of         [][]int // by connector, then by worker
	total      []int   // by worker
}

// computeQuotas returns the number of partitions, by connector and then by worker.
func computeQuotas(placements []*placement, workers int) [][]int {
	q := quotas{placements: placements, of: make([][]int, len(placements)), total: make([]int, workers)}
	leftOver := make([][]int, len(placements))
	for c := range placements {
		q.of[c] = make([]int, workers)
		leftOver[c] = q.giveToHolders(c)
	}
	for c := range placements {
		q.giveToIdle(c, leftOver[c])
	}
	for q.evenOutTotals() {
	}
	return q.of
}

func (q quotas) set(c, w, n int) {
	q.total[w] += n - q.of[c][w]
	q.of[c][w] = n
}

// sizes cuts a connector into even shares, the larger first.
func (pl *placement) sizes() []int {
	n := len(pl.Partitions)
	tasks := min(len(pl.shares), n, cmp.Or(pl.TasksMax, n))
	sizes := make([]int, tasks)
	for i := range sizes {
		sizes[i] = (n + tasks - 1 - i) / tasks
	}
	return sizes
}

// giveToHolders gives shares to the workers that have partitions already, and returns the shares left over.
func (q quotas) giveToHolders(c int) []int {
	pl := q.placements[c]
	var holders []int
	for w, share := range pl.shares {
		if len(share) > 0 {
			holders = append(holders, w)
		}
	}
	if pl.pinned {
		for _, w := range holders {
			q.set(c, w, len(pl.shares[w]))
		}
		return nil
	}
	slices.SortFunc(holders, func(a, b int) int {
		return cmp.Or(len(pl.shares[b])-len(pl.shares[a]), q.total[a]-q.total[b], a-b)
	})
	sizes := pl.sizes()
	kept := min(len(holders), len(sizes))
	for i, w := range holders[:kept] {
		q.set(c, w, sizes[i])
	}
	return sizes[kept:]
}

// giveToIdle gives the shares left over to the least busy workers that have none.
func (q quotas) giveToIdle(c int, sizes []int) {
	if len(sizes) == 0 {
		return
	}
	idle := slices.DeleteFunc(q.byTotal(), func(w int) bool { return q.of[c][w] > 0 })
	for i, size := range sizes {
		q.set(c, idle[i], size)
	}
}

// byTotal returns the workers, the least busy first.
func (q quotas) byTotal() []int {
	workers := make([]int, len(q.total))
	for w := range workers {
		workers[w] = w
	}
	slices.SortFunc(workers, func(a, b int) int { return cmp.Or(q.total[a]-q.total[b], a-b) })
	return workers
}

// evenOutTotals makes one round of swaps, in which a busy worker and a less busy one exchange their
// quotas of a connector. A swap keeps the connector's shares as they are, and lowers the sum of the
// squares of the workers' totals, so the rounds end.
func (q quotas) evenOutTotals() (swapped bool) {
	if len(q.total) == 0 {
		return false
	}
	sum := 0
	for _, total := range q.total {
		sum += total
	}
	meanDown := sum / len(q.total)
	meanUp := (sum + len(q.total) - 1) / len(q.total)
	const unlimited = math.MaxInt
	passes := []swapBounds{
		// First the swaps that bring both workers towards the mean, then those that bring only one.
		// Of each kind, the swaps that move no further partition go first.
		{maxMoves: 0, busyAbove: meanUp, idleBelow: meanDown},
		{maxMoves: unlimited, busyAbove: meanUp, idleBelow: meanDown},
		{maxMoves: 0, busyAbove: meanUp, idleBelow: meanUp},
		{maxMoves: 0, busyAbove: meanDown, idleBelow: meanDown},
		{maxMoves: unlimited, busyAbove: meanUp, idleBelow: meanUp},
		{maxMoves: unlimited, busyAbove: meanDown, idleBelow: meanDown},
	}
	for _, bounds := range passes {
		workers := q.byTotal()
		for _, busy := range slices.Backward(workers) {
			for _, idle := range workers {
				swapped = q.swap(busy, idle, bounds) || swapped
			}
		}
	}
	return swapped
}

// swapBounds allows swaps that move at most maxMoves further partitions, while the busy worker's
// total is above busyAbove and the idle worker's is below idleBelow.
type swapBounds struct{ maxMoves, busyAbove, idleBelow int }

func (q quotas) swap(busy, idle int, bounds swapBounds) (swapped bool) {
	for c, pl := range q.placements {
		gap := q.total[busy] - q.total[idle]
		if gap < 2 || q.total[busy] <= bounds.busyAbove || q.total[idle] >= bounds.idleBelow {
			break
		}
		large, small := q.of[c][busy], q.of[c][idle]
		if large <= small || large-small >= gap || pl.pinned {
			continue
		}
		busyHas, idleHas := len(pl.shares[busy]), len(pl.shares[idle])
		stayNow := min(busyHas, large) + min(idleHas, small)
		stayAfterSwap := min(busyHas, small) + min(idleHas, large)
		if stayNow-stayAfterSwap <= bounds.maxMoves {
			q.set(c, busy, small)
			q.set(c, idle, large)
			swapped = true
		}
	}
	return swapped
}
