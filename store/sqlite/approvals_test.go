package sqlite_test

import (
	"testing"

	"github.com/mcpsafe/mcpsafe/approval"
	"github.com/mcpsafe/mcpsafe/store/storetest"
	"github.com/mcpsafe/mcpsafe/suspend"
)

func TestApprovals(t *testing.T) {
	storetest.Approvals(t, func(t *testing.T) approval.Store { return open(t, newPath(t)) })
}

func TestSuspensions(t *testing.T) {
	storetest.Suspensions(t, func(t *testing.T) suspend.Store { return open(t, newPath(t)) })
}
