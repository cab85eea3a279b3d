package osmclienttest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/patrolsync/patrolsync/internal/dev/mustfail"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmclienttest"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// wrapper runs each write through around, which is wrong on purpose.
type wrapper struct {
	osmclient.Client
	around func(write func() error) error
}

func (w wrapper) SetPoints(ctx context.Context, auth osmclient.Auth, sectionID, patrolID, total int64) (meta osmclient.Meta, err error) {
	err = w.around(func() (err error) {
		meta, err = w.Client.SetPoints(ctx, auth, sectionID, patrolID, total)
		return err
	})
	return meta, err
}

func retries(write func() error) error {
	if err := write(); !errors.Is(err, osmclient.ErrUnavailable) {
		return err
	}
	return write()
}

func claimsUnsent(write func() error) error {
	err := write()
	if failure, ok := errors.AsType[*osmclient.Error](err); ok {
		failure.Unsent = failure.Status == 0
	}
	return err
}

func losesTheKind(write func() error) error {
	if err := write(); err != nil {
		return errors.New(err.Error())
	}
	return nil
}

// firstRelease is a good client that was written before Section had a GroupID.
type firstRelease struct{ osmclient.Client }

func (c firstRelease) Profile(ctx context.Context, auth osmclient.Auth) (osmclient.Profile, osmclient.Meta, error) {
	profile, meta, err := c.Client.Profile(ctx, auth)
	for i, s := range profile.Sections {
		profile.Sections[i] = osmclient.Section{ID: s.ID, Name: s.Name, GroupID: s.GroupID, GroupName: s.GroupName, Type: s.Type, Terms: s.Terms}
	}
	return profile, meta, err
}

func TestAClientOfTheFirstReleasePasses(t *testing.T) {
	osmclienttest.TestClient(t, func(_ *testing.T, fake *osmtest.Fake, _ string) osmclient.Client { return firstRelease{fake.Client()} })
}

func TestTheSuiteFailsAWrongClient(t *testing.T) {
	for fault, around := range map[string]func(func() error) error{
		"it retries": retries, "it takes no reply for not sent": claimsUnsent, "it loses the kind": losesTheKind,
	} {
		mustfail.Run(t, fault, "every fault on every endpoint/lost_reply", func(t *testing.T) {
			osmclienttest.TestClient(t, func(_ *testing.T, fake *osmtest.Fake, _ string) osmclient.Client {
				return wrapper{fake.Client(), around}
			})
		})
	}
}

// What the suite keeps from a ledger: this client calls a write not applied
// when OSM has applied it, so its award would be added twice.
func Example() {
	fake := osmtest.New(osmtest.Config{}).AddSample()
	fake.Inject(osmtest.Fault{Effect: osmtest.LostReply})
	client := wrapper{fake.Client(), claimsUnsent}
	_, err := client.SetPoints(context.Background(), fake.Auth(osmtest.Leader), osmtest.Scouts, osmtest.Eagles, 5)
	fmt.Println(osmclient.NotApplied(err), fake.Total(osmtest.Scouts, osmtest.Eagles))
	// Output: true 5
}
