package operate

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRepeatsEverySixHoursAndSoonAfterAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		began, broken := time.Now(), errors.New("broken")
		var runs []string
		var failures []error
		repeat(ctx, func(ctx context.Context) error {
			switch runs = append(runs, time.Since(began).String()); len(runs) {
			case 2:
				return broken
			case 4:
				cancel()
			}
			return ctx.Err()
		}, func(err error) { failures = append(failures, err) })
		assert.Equal(t, []string{"0s", "6h0m0s", "6h10m0s", "12h10m0s"}, runs)
		assert.Equal(t, []error{broken}, failures)
	})
}
