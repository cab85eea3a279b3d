package console

import (
	"context"
	"slices"
	"sync"
)

// mostRemembered bounds the actions whose results are kept.
const mostRemembered = 256

// result is how one slice of an action ended.
type result struct {
	changed int
	// more says that the action has not finished.
	more bool
	err  error
}

// recentActions gives a form that is sent again, as by a double click or a reload, the
// result of the first time. Its zero value works.
type recentActions struct {
	mu      sync.Mutex
	actions []*recentAction
}

type recentAction struct {
	form string
	// done is closed once result is set.
	done chan struct{}
	result
}

// once calls act unless it has been called for that form, in which case it waits for that call.
func (r *recentActions) once(ctx context.Context, form string, act func() result) result {
	r.mu.Lock()
	if i := slices.IndexFunc(r.actions, func(a *recentAction) bool { return a.form == form }); i >= 0 {
		first := r.actions[i]
		r.mu.Unlock()
		select {
		case <-first.done:
			return first.result
		case <-ctx.Done():
			return result{err: ctx.Err()}
		}
	}
	a := &recentAction{form: form, done: make(chan struct{})}
	r.actions = append(r.actions[max(0, len(r.actions)+1-mostRemembered):], a)
	r.mu.Unlock()

	defer close(a.done)
	if a.result = act(); a.err != nil { // An action that failed may be tried again.
		r.mu.Lock()
		defer r.mu.Unlock()
		r.actions = slices.DeleteFunc(r.actions, func(other *recentAction) bool { return other == a })
	}
	return a.result
}
