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
	byName   map[string]*fairQueue[T]
	items    []T // of a leaf, the oldest first
}

// push adds an item to the leaf at a path. All paths must have the same length.
func (q *fairQueue[T]) push(item T, path ...string) {
	q.size++
	if len(path) == 0 {
		q.items = append(q.items, item)
		return
	}
	child := q.byName[path[0]]
	if child == nil {
		child = &fairQueue[T]{name: path[0]}
		q.add(child)
	}
	child.push(item, path[1:]...)
}

// add gives a child the last turn.
func (q *fairQueue[T]) add(child *fairQueue[T]) {
	if q.byName == nil {
		q.byName = map[string]*fairQueue[T]{}
	}
	q.byName[child.name] = child
	q.children = append(q.children, child)
}

func (q *fairQueue[T]) remove(child *fairQueue[T]) {
	delete(q.byName, child.name)
	i := slices.Index(q.children, child)
	q.children = slices.Delete(q.children, i, i+1)
}

// pop removes the item whose turn it is. The queue must not be empty.
func (q *fairQueue[T]) pop() T {
	q.size--
	if len(q.children) == 0 {
		return q.takeOldest()
	}
	child := q.children[0]
	item := child.pop()
	q.remove(child)
	if child.size > 0 {
		q.add(child)
	}
	return item
}

// evict follows the fullest child at each level, and removes that leaf's oldest item. The queue must not be empty.
func (q *fairQueue[T]) evict() T {
	if len(q.children) == 0 {
		q.size--
		return q.takeOldest()
	}
	fullest := q.fullest()
	q.size--
	item := fullest.evict()
	if fullest.size == 0 {
		q.remove(fullest)
	}
	return item
}

// fullest returns the first of the children with the most items.
// It compares none if each has one, as in a storm of refusals of distinct objects.
func (q *fairQueue[T]) fullest() *fairQueue[T] {
	if q.size == len(q.children) {
		return q.children[0]
	}
	return slices.MaxFunc(q.children, func(a, b *fairQueue[T]) int { return cmp.Compare(a.size, b.size) })
}

func (q *fairQueue[T]) takeOldest() T {
	item := q.items[0]
	clear(q.items[:1])
	q.items = q.items[1:]
	return item
}
