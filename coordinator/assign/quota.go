package assign

import (
	"cmp"
	"math"
	"slices"
)

// quotas says how many partitions of each connector each worker gets.
type quotas struct {
	layouts []*layout
	of      [][]int // by connector, then by worker
	total   []int   // by worker
}

func setQuotas(layouts []*layout, workers int) [][]int {
	q := quotas{layouts, make([][]int, len(layouts)), make([]int, workers)}
	open := make([][]int, len(layouts))
	for c := range layouts {
		q.of[c] = make([]int, workers)
		open[c] = q.keep(c)
	}
	for c := range layouts {
		q.fill(c, open[c])
	}
	for q.level() {
	}
	return q.of
}

func (q quotas) set(c, w, n int) {
	q.total[w] += n - q.of[c][w]
	q.of[c][w] = n
}

// sizes cuts a connector into even shares, the larger first.
func (l *layout) sizes() []int {
	n := len(l.Partitions)
	tasks := min(len(l.shares), n, cmp.Or(l.TasksMax, n))
	sizes := make([]int, tasks)
	for i := range sizes {
		sizes[i] = (n + tasks - 1 - i) / tasks
	}
	return sizes
}

// keep gives shares to the workers that have partitions already, and returns the shares left over.
func (q quotas) keep(c int) []int {
	l := q.layouts[c]
	var holders []int
	for w, share := range l.shares {
		if len(share) > 0 {
			holders = append(holders, w)
		}
	}
	if l.pinned {
		for _, w := range holders {
			q.set(c, w, len(l.shares[w]))
		}
		return nil
	}
	slices.SortFunc(holders, func(a, b int) int {
		return cmp.Or(len(l.shares[b])-len(l.shares[a]), q.total[a]-q.total[b], a-b)
	})
	sizes := l.sizes()
	kept := min(len(holders), len(sizes))
	for i, w := range holders[:kept] {
		q.set(c, w, sizes[i])
	}
	return sizes[kept:]
}

// fill gives the shares left over to the least busy workers that have none.
func (q quotas) fill(c int, sizes []int) {
	if len(sizes) == 0 {
		return
	}
	idle := slices.DeleteFunc(q.byTotal(), func(w int) bool { return q.of[c][w] > 0 })
	for i, size := range sizes {
		q.set(c, idle[i], size)
	}
}

func (q quotas) byTotal() []int {
	workers := make([]int, len(q.total))
	for w := range workers {
		workers[w] = w
	}
	slices.SortFunc(workers, func(a, b int) int { return cmp.Or(q.total[a]-q.total[b], a-b) })
	return workers
}

// level lets busy workers trade shares with less busy ones. A trade keeps its connector even and
// lowers the sum of the totals' squares, so the rounds end. Trades that move no further partition
// go first, and then those that bring both workers towards the mean.
func (q quotas) level() (traded bool) {
	if len(q.total) == 0 {
		return false
	}
	sum := 0
	for _, total := range q.total {
		sum += total
	}
	low, high := sum/len(q.total), (sum+len(q.total)-1)/len(q.total)
	for _, bounds := range []tradeBounds{
		{0, high, low}, {math.MaxInt, high, low},
		{0, high, high}, {0, low, low}, {math.MaxInt, high, high}, {math.MaxInt, low, low},
	} {
		workers := q.byTotal()
		for _, busy := range slices.Backward(workers) {
			for _, idle := range workers {
				traded = q.trade(busy, idle, bounds) || traded
			}
		}
	}
	return traded
}

// tradeBounds allows trades that move at most so many further partitions, while the busy worker's
// total is above one number and the idle worker's is below another.
type tradeBounds struct{ moves, busyAbove, idleBelow int }

func (q quotas) trade(busy, idle int, bounds tradeBounds) (traded bool) {
	for c, l := range q.layouts {
		gap := q.total[busy] - q.total[idle]
		if gap < 2 || q.total[busy] <= bounds.busyAbove || q.total[idle] >= bounds.idleBelow {
			break
		}
		large, small := q.of[c][busy], q.of[c][idle]
		if large <= small || large-small >= gap || l.pinned {
			continue
		}
		has, idleHas := len(l.shares[busy]), len(l.shares[idle])
		if min(has, large)+min(idleHas, small)-min(has, small)-min(idleHas, large) <= bounds.moves {
			q.set(c, busy, small)
			q.set(c, idle, large)
			traded = true
		}
	}
	return traded
}
