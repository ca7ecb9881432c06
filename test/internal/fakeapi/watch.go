package fakeapi

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
)

// watcher replays a table's log from a version on.
type watcher struct {
	events chan watch.Event
	stop   context.CancelFunc
}

func (w watcher) ResultChan() <-chan watch.Event { return w.events }
func (w watcher) Stop()                          { w.stop() }

func (c *connection) watch(action clienttesting.Action) (bool, watch.Interface, error) {
	t, err := c.table(action)
	if err != nil {
		return true, nil, err
	}
	restrictions := action.(clienttesting.WatchAction).GetWatchRestrictions()
	since, err := strconv.ParseInt(restrictions.ResourceVersion, 10, 64)
	if err != nil {
		return true, nil, err
	}
	lag := Latency(c.Name, "watch", t.resource, restrictions.Labels)
	if restrictions.Fields != nil && !restrictions.Fields.Empty() {
		lag++
	}
	if c.WatchLag != nil {
		lag += c.WatchLag(t.resource.Resource)
	}
	ctx, stop := context.WithCancel(c.ctx)
	w, selected := watcher{make(chan watch.Event), stop}, selects(action.GetNamespace(), restrictions.Labels, restrictions.Fields)
	go func() {
		for next, ok := c.server.next(ctx, t, since); ok; next, ok = c.server.next(ctx, t, next.version) {
			object := next.Object.(Object)
			if next.Type == watch.Modified && !selected(object) {
				next.Type, object = watch.Deleted, next.previous // It has left the selection.
			}
			if !selected(object) {
				continue
			}
			// Changes of one instant come one by one.
			time.Sleep(max(time.Until(next.at.Add(lag)), time.Nanosecond))
			exported, err := c.export(t, object)
			if err != nil {
				panic(err) // It has come from the same type.
			}
			select {
			case w.events <- watch.Event{Type: next.Type, Object: exported}:
			case <-ctx.Done():
			}
		}
	}()
	return true, w, nil
}

// next waits for the first change after a version.
func (s *Server) next(ctx context.Context, t *table, after int64) (change, bool) {
	for ctx.Err() == nil {
		s.mu.Lock()
		log, grown := t.log, t.grown
		s.mu.Unlock()
		if i, _ := slices.BinarySearchFunc(log, after+1, func(c change, version int64) int { return cmp.Compare(c.version, version) }); i < len(log) {
			return log[i], true
		}
		select {
		case <-grown:
		case <-ctx.Done():
		}
	}
	return change{}, false
}
