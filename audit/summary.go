package audit

import (
	"context"
	"errors"
	"time"
)

// Counts are calls by outcome, refusals included. A folded entry counts as its
// Count. "Started" entries and operators' actions do not count.
type Counts struct {
	Success int64 `json:"success"`
	Error   int64 `json:"error"`
	Denied  int64 `json:"denied"`
	Pending int64 `json:"pending"`
}

// HourCounts are the calls of one hour.
type HourCounts struct {
	Start time.Time `json:"start"` // in UTC
	Counts
}

// NamedCounts are the calls of one tool, user or module.
type NamedCounts struct {
	Name string `json:"name"`
	Counts
}

// A Summary says how much one tenant has called.
type Summary struct {
	// Hours are those with calls, oldest first: the latest 10,000 at most.
	Hours []HourCounts `json:"hours"`

	// Each has the 10 busiest, by their number of calls and then by name. Tools
	// has only those with a class, since a client can make up any other name,
	// and none with ":" or "/" in its name, which [Erase] takes for personal.
	Tools   []NamedCounts `json:"tools"`
	Users   []NamedCounts `json:"users"`
	Modules []NamedCounts `json:"modules"`
}

// Summarize counts a tenant's calls from the start of since's day in UTC.
//
// It reads roll-ups, so its time does not grow with the number of entries.
// The chain does not cover them.
func Summarize(ctx context.Context, archive Archive, tenant string, since time.Time) (Summary, error) {
	if tenant == "" {
		return Summary{}, errors.New("audit: a summary needs a tenant")
	}
	summary, err := archive.SummarizeAudit(ctx, boundID(tenant), since.UTC().Truncate(24*time.Hour))
	if err != nil {
		return Summary{}, readError(err)
	}
	return summary, nil
}
