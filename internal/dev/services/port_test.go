package services_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/services"
)

// By chance alone, some of this many would almost surely be the same.
func TestNoPortIsGivenTwice(t *testing.T) {
	given := map[string]bool{}
	for range 400 {
		port, err := services.ReservePort()
		require.NoError(t, err)
		require.False(t, given[port])
		given[port] = true
	}
}
