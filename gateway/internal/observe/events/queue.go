package events

import (
	"cmp"
	"slices"
)

// fairQueue is a tree of queues, in which the children of each node take turns. The zero value is empty.
type fairQueue[T any] struct {
	name     string
	size     int
	children []*fairQueue[T] // in the order of their turns
	items    []T             // of a leaf, the oldest first
}

// push adds an item to the leaf at a path. All paths must have the same length.
func (q *fairQueue[T]) push(item T, path ...string) {
	q.size++
	if len(path) == 0 {
		q.items = append(q.items, item)
		return
	}
	i := slices.IndexFunc(q.children, func(child *fairQueue[T]) bool { return child.name == path[0] })
	if i < 0 {
		i = len(q.children)
		q.children = append(q.children, &fairQueue[T]{name: path[0]})
	}
	q.children[i].push(item, path[1:]...)
}

// pop removes the item whose turn it is. The queue must not be empty.
func (q *fairQueue[T]) pop() T {
	q.size--
	if len(q.children) == 0 {
		return q.takeOldest()
	}
	child := q.children[0]
	item := child.pop()
	q.children = slices.Delete(q.children, 0, 1)
	if child.size > 0 {
		q.children = append(q.children, child)
	}
	return item
}

// evict follows the fullest child at each level, and removes that leaf's oldest item. The queue must not be empty.
func (q *fairQueue[T]) evict() T {
	q.size--
	if len(q.children) == 0 {
		return q.takeOldest()
	}
	fullest := slices.MaxFunc(q.children, func(a, b *fairQueue[T]) int { return cmp.Compare(a.size, b.size) })
	item := fullest.evict()
	q.children = slices.DeleteFunc(q.children, func(child *fairQueue[T]) bool { return child.size == 0 })
	return item
}

func (q *fairQueue[T]) takeOldest() T {
	item := q.items[0]
	clear(q.items[:1])
	q.items = q.items[1:]
	return item
}
