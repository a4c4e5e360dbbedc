package introspect

import (
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestNameLeavesNoSessionBehind(t *testing.T) {
	for _, want := range []string{"notes", ""} {
		server := mcp.NewServer(&mcp.Implementation{Name: want}, nil)
		got, err := Name(t.Context(), server)
		if sessions := slices.Collect(server.Sessions()); got != want || (err != nil) != (want == "") || len(sessions) != 0 {
			t.Errorf("got %q, %v and %d sessions, want %q", got, err, len(sessions), want)
		}
	}
}

func TestANotificationToAClosedSessionFailsAtOnce(t *testing.T) {
	session, err := ClosedSession(mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	if session.NotifyProgress(t.Context(), &mcp.ProgressNotificationParams{ProgressToken: "p"}) == nil {
		t.Error("it was sent")
	}
}
