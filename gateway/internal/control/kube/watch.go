// Package kube follows the few objects of a cluster that are the gateway's own.
package kube

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// Objects is a cache of some objects of one resource, with its client. When the
// apiserver or the right to watch is lost, it logs why and keeps what it has.
type Objects struct {
	dynamic.ResourceInterface
	informer cache.SharedInformer
	changed  func()
}

// New returns a cache, which Run fills, of the objects that narrow's selectors select.
func New(client dynamic.ResourceInterface, narrow metav1.ListOptions, log *slog.Logger, changed func()) *Objects {
	narrowed := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = narrow.LabelSelector, narrow.FieldSelector
		return options
	}
	report := func(ctx context.Context, err error) {
		if err != nil && ctx.Err() == nil && !errors.Is(err, io.EOF) && !apierrors.IsResourceExpired(err) {
			log.Error("cannot watch: keeping the last good state", "cause", err)
		}
	}
	informer := cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := client.List(ctx, narrowed(options))
			report(ctx, err)
			return list, err
		},
		// The informer itself retries a refused connection without a word.
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
			events, err := client.Watch(ctx, narrowed(options))
			if !apierrors.IsInvalid(err) { // an apiserver that cannot stream a list is asked for a plain one
				report(ctx, err)
			}
			return events, err
		},
	}, &unstructured.Unstructured{}, 0)
	// These fail only once the informer runs.
	_ = informer.SetWatchErrorHandler(func(*cache.Reflector, error) {})
	_ = informer.SetTransform(func(object any) (any, error) {
		object.(*unstructured.Unstructured).SetManagedFields(nil)
		return object, nil
	})
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
	return &Objects{ResourceInterface: client, informer: informer, changed: changed}
}

// Run keeps the cache current until ctx ends.
func (o *Objects) Run(ctx context.Context) {
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), o.Synced) {
			o.changed()
		}
	}()
	o.informer.RunWithContext(ctx)
}

// Synced reports whether the cache has been filled.
func (o *Objects) Synced() bool {
	return o.informer.HasSynced()
}

// Cached returns the objects, which must not be changed.
func (o *Objects) Cached() (objects []*unstructured.Unstructured) {
	for _, object := range o.informer.GetStore().List() {
		objects = append(objects, object.(*unstructured.Unstructured))
	}
	return objects
}

// Signal wakes a loop. Many notices count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been given.
func NewSignal() Signal {
	return make(Signal, 1)
}

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns true at a notice or after the pause, and false once ctx ends. A nil Signal only sleeps.
func (s Signal) Wait(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-s:
	case <-time.After(pause):
	}
	return ctx.Err() == nil
}
