package pairing

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheShortURIDropsItsDashToFit(t *testing.T) {
	origin := "https://" + strings.Repeat("a", 33)
	assert.Equal(t, origin+"/d/BDWP-HQTK", shortURI(origin, "BDWP-HQTK"))
	assert.Len(t, shortURI(origin+"a", "BDWP-HQTK"), 53)
}
