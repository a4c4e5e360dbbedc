package authn_test

import (
	"context"
	"errors"
	"testing"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
)

func TestFirstResolverPassesOnOnlyWhatIsUnknown(t *testing.T) {
	answering := func(err error) authn.Resolver {
		return func(ctx context.Context, stored middleware.Principal) (context.Context, middleware.Principal, error) {
			return ctx, stored, err
		}
	}
	outage := errors.New("the store is down")
	for _, tt := range []struct{ first, second, want error }{
		{authn.ErrUnknown, nil, nil},
		{authn.ErrUnknown, authn.ErrUnknown, authn.ErrUnknown},
		{authn.ErrDisabled, nil, authn.ErrDisabled},
		{outage, nil, outage},
	} {
		_, _, err := authn.FirstResolver(answering(tt.first), answering(tt.second))(t.Context(), middleware.Principal{})
		if !errors.Is(err, tt.want) {
			t.Errorf("after %v and %v: got %v", tt.first, tt.second, err)
		}
	}
}
