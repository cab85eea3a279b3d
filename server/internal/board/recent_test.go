package board

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAReadIsSharedOnlyWhileItIsRecent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := Recent[int, int64]{Life: time.Second, OnlyIfShared: true}
		var reads atomic.Int64
		get := func() int64 {
			n, _ := m.Get(t.Context(), 1, func(context.Context, int) (int64, error) {
				defer time.Sleep(400 * time.Millisecond)
				return reads.Add(1), nil
			})
			return n
		}
		assert.EqualValues(t, 1, get())
		assert.EqualValues(t, 2, get(), "a lone caller's read is not kept")
		time.Sleep(time.Second)

		go get()
		synctest.Wait()
		assert.EqualValues(t, 3, get())
		assert.EqualValues(t, 3, get())
		time.Sleep(600 * time.Millisecond)
		assert.EqualValues(t, 4, get(), "its age counts from when it began")

		go get()
		synctest.Wait()
		m.Forget()
		assert.EqualValues(t, 6, get(), "a read that began before a change is not joined")
		time.Sleep(2 * time.Second)
	})
}

func TestAFailedReadIsNotKept(t *testing.T) {
	m := Recent[int, int]{Life: time.Hour}
	_, err := m.Get(t.Context(), 1, func(context.Context, int) (int, error) { return 0, errors.ErrUnsupported })
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	n, _ := m.Get(t.Context(), 1, func(context.Context, int) (int, error) { return 5, nil })
	assert.Equal(t, 5, n)
}
