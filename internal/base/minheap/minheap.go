// Package minheap is a priority queue for a replay's inner loop, where
// container/heap's interface would cost an allocation for every request.
package minheap

import "math"

type entry[T any] struct {
	key   float64
	value T
}

// Heap holds values by a key. Its zero value is empty.
type Heap[T any] struct{ entries []entry[T] }

// Len returns the number of values.
func (h *Heap[T]) Len() int { return len(h.entries) }

// Least returns the least key, or infinity if there is none.
func (h *Heap[T]) Least() float64 {
	if len(h.entries) == 0 {
		return math.Inf(1)
	}
	return h.entries[0].key
}

// Peek returns the value with the least key.
func (h *Heap[T]) Peek() T { return h.entries[0].value }

// Push adds a value.
func (h *Heap[T]) Push(key float64, value T) {
	h.entries = append(h.entries, entry[T]{})
	i := len(h.entries) - 1
	for ; i > 0 && key < h.entries[(i-1)/2].key; i = (i - 1) / 2 {
		h.entries[i] = h.entries[(i-1)/2]
	}
	h.entries[i] = entry[T]{key, value}
}

// Pop removes and returns the value with the least key.
func (h *Heap[T]) Pop() T {
	least, n := h.entries[0].value, len(h.entries)-1
	last, i := h.entries[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && h.entries[child+1].key < h.entries[child].key {
			child++
		}
		if last.key <= h.entries[child].key {
			break
		}
		h.entries[i] = h.entries[child]
	}
	h.entries[i] = last
	h.entries = h.entries[:n]
	return least
}
