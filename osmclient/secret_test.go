package osmclient_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
)

func TestASecretDoesNotPrint(t *testing.T) {
	secret := osmclient.NewSecret("hunter2")
	auth := osmclient.Auth{UserID: 1, AccessToken: secret}
	var out strings.Builder
	for _, value := range []any{
		secret, &secret, auth, osmclient.Token{RefreshToken: secret},
		struct{ unexported osmclient.Auth }{auth}, map[osmclient.Secret]int{secret: 1},
		newClient(t, osmclient.Config{BaseURL: "http://osm.invalid", ClientID: "id", ClientSecret: secret}),
	} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
			fmt.Fprintf(&out, verb, value)
		}
		fmt.Fprint(&out, json.NewEncoder(&out).Encode(value))
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
	}
	require.False(t, strings.Contains(out.String(), "hunter2"))
	require.False(t, strings.Contains(out.String(), hex.EncodeToString([]byte("hunter2"))))
	require.Equal(t, "hunter2", secret.Reveal())
	require.True(t, secret == osmclient.NewSecret("hunter"+"2"))
	require.True(t, osmclient.NewSecret("").IsZero())
}
