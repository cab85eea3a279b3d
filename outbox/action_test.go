package outbox_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestApplySelects(t *testing.T) {
	for name, c := range map[string]struct {
		selection outbox.Selection
		want      []string
	}{
		"ids":          {outbox.Selection{IDs: []string{"a/1", "b/1", "absent"}}, []string{"a/1", "b/1"}},
		"key":          {outbox.Selection{Key: "a"}, []string{"a/1", "a/2"}},
		"type":         {outbox.Selection{Type: "paid"}, []string{"a/2", "b/2"}},
		"key and type": {outbox.Selection{Key: "b", Type: "paid"}, []string{"b/2"}},
		"reason":       {outbox.Selection{Reason: "y", All: true}, []string{"b/1"}},
		"all":          {outbox.Selection{All: true}, []string{"a/1", "b/1", "a/2", "b/2"}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.add("a/1", "b/1")
				for _, key := range []string{"a", "b"} {
					require.NoError(t, r.Enqueue(t.Context(), outbox.Message{ID: key + "/2", Topic: "t", Key: key, Type: "paid", Payload: []byte(`1`)}))
				}
				x := outbox.Hold("x", nil)
				worker := r.worker(outbox.Config{}, returns(outbox.Results{"a/1": x, "a/2": x, "b/1": outbox.Hold("y", nil), "b/2": x}))
				require.NoError(t, worker.Drain(t.Context()))

				changed, err := outbox.Apply(t.Context(), r, "t", outbox.ActionRelease, c.selection, nil)
				require.NoError(t, err)
				require.Equal(t, len(c.want), changed)
				for _, id := range c.want {
					r.state(id, outbox.StatusPending, 0)
				}
			})
		})
	}
}

func TestApplyWorksInChunksAndCanBeStopped(t *testing.T) {
	ids := numbered("m", 2500)
	for _, selection := range []outbox.Selection{{All: true}, {IDs: ids}} {
		bubble(t, func(t *testing.T, r *rig) {
			r.add(ids...)
			ctx, stop := context.WithCancel(t.Context())
			changed, err := outbox.Apply(ctx, r, "t", outbox.ActionCancel, selection, func(int) { stop() })
			require.ErrorIs(t, err, context.Canceled)
			require.Equal(t, 1000, changed)

			var progress []int
			changed, err = outbox.Apply(t.Context(), r, "t", outbox.ActionCancel, selection, func(n int) { progress = append(progress, n) })
			require.NoError(t, err)
			require.Equal(t, 1500, changed)
			require.Equal(t, []int{1000, 1500}, progress[len(progress)-2:])
		})
	}
}

func TestApplyRefusesWhatIsUnclear(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("k/1")
		for _, selection := range []outbox.Selection{{}, {IDs: []string{}}, {IDs: []string{"k/1"}, Key: "other"}, {Key: "\x00"}} {
			_, err := outbox.Apply(t.Context(), r, "t", outbox.ActionCancel, selection, nil)
			require.ErrorIs(t, err, outbox.ErrInvalidQuery)
		}
		_, err := outbox.Apply(t.Context(), r, "t", "shred", outbox.Selection{All: true}, nil)
		require.ErrorIs(t, err, outbox.ErrInvalidQuery)
		r.state("k/1", outbox.StatusPending, 0)
	})
}
