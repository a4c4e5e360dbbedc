package sqlstore

import (
	"context"
	"slices"
	"time"

	"github.com/mcpsafe/mcpsafe/audit"
)

const (
	maxSummaryHours = 10_000
	maxSummaryNames = 10

	fromRollups = ` FROM audit_rollups WHERE tenant = $1 AND kind = $2 AND starts_at >= $3 `

	selectHours   = `SELECT starts_at, success, error, denied, pending` + fromRollups + `ORDER BY starts_at DESC LIMIT $4`
	selectBusiest = `
		SELECT name, CAST(SUM(success) AS BIGINT), CAST(SUM(error) AS BIGINT), CAST(SUM(denied) AS BIGINT), CAST(SUM(pending) AS BIGINT)` +
		fromRollups + `GROUP BY name ORDER BY SUM(success + error + denied + pending) DESC, name LIMIT $4`
)

// SummarizeAudit implements [audit.Archive].
func (s *Store) SummarizeAudit(ctx context.Context, tenant string, since time.Time) (summary audit.Summary, err error) {
	if summary.Hours, err = queryAll(ctx, s, scanHourCounts, selectHours, tenant, hourRollup, since.UnixMicro(), maxSummaryHours); err != nil {
		return audit.Summary{}, err
	}
	slices.Reverse(summary.Hours)
	for kind, busiest := range map[string]*[]audit.NamedCounts{toolRollup: &summary.Tools, userRollup: &summary.Users, moduleRollup: &summary.Modules} {
		if *busiest, err = queryAll(ctx, s, scanNamedCounts, selectBusiest, tenant, kind, since.UnixMicro(), maxSummaryNames); err != nil {
			return audit.Summary{}, err
		}
	}
	return summary, nil
}

func scanHourCounts(row scanner) (c audit.HourCounts, err error) {
	var start int64
	err = row.Scan(&start, &c.Success, &c.Error, &c.Denied, &c.Pending)
	c.Start = time.UnixMicro(start).UTC()
	return c, err
}

func scanNamedCounts(row scanner) (c audit.NamedCounts, err error) {
	err = row.Scan(&c.Name, &c.Success, &c.Error, &c.Denied, &c.Pending)
	return c, err
}
