package credentials_test

import (
	"bytes"
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

func TestTokensAreEncryptedAndBoundToTheirUser(t *testing.T) {
	eachStore(t, func(t *testing.T, store credentials.Store) {
		r := newRig(t, store)
		stolen, err := store.Get(t.Context(), leader)
		require.NoError(t, err)
		require.NotContains(t, string(stolen.Sealed), osmtest.TokenPrefix)

		stolen.UserID = osmtest.OtherLeader
		_, err = store.Put(t.Context(), stolen, 0)
		require.NoError(t, err)
		_, err = r.logins.Auth(t.Context(), osmtest.OtherLeader)
		require.ErrorIs(t, err, credentials.ErrUndecryptable)
		require.NotErrorIs(t, err, osmclient.ErrRevoked)
		require.True(t, r.needsSignIn(osmtest.OtherLeader))
		r.signIn(osmtest.OtherLeader)
		require.False(t, r.needsSignIn(osmtest.OtherLeader))
	})
}

func TestRotatingAKey(t *testing.T) {
	eachStore(t, func(t *testing.T, store credentials.Store) {
		r := newRig(t, store)
		with := func(keys ...[]byte) rig { r.cfg.Keys = keys; return r.replica() }
		old, next, token := r.cfg.Keys[0], credentials.NewKey(), r.auth()
		with(next).signIn(osmtest.OtherLeader)
		_, err := with(next).logins.Reencrypt(t.Context())
		require.ErrorIs(t, err, credentials.ErrUndecryptable)

		require.True(t, token == with(next, old).auth())
		for _, want := range []int{1, 0} {
			changed, err := with(next, old).logins.Reencrypt(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, changed)
		}
		require.True(t, token == with(next).auth())
		require.True(t, with(old).needsSignIn(leader))

		r.cfg.Keys = [][]byte{next, old[:16]}
		_, err = credentials.New(r.cfg)
		require.ErrorContains(t, err, "key 2 has 16 bytes")
	})
}

func TestParseKeys(t *testing.T) {
	key := bytes.Repeat([]byte{0xfb}, credentials.KeySize)
	standard := base64.StdEncoding.EncodeToString(key)
	keys, err := credentials.ParseKeys(" " + standard + " ,\n" + base64.RawURLEncoding.EncodeToString(key) + ",\r\n")
	require.NoError(t, err)
	require.Equal(t, [][]byte{key, key}, keys)

	for list, complaint := range map[string]string{" ": "no encryption key", standard + ",hunter22": "key 2", "hunter2!": "key 1"} {
		_, err := credentials.ParseKeys(list)
		require.ErrorContains(t, err, complaint)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
