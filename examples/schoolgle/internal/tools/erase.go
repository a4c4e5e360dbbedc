package tools

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/database"
)

func findErasable(ctx context.Context, c *call, s subject) (kind, error) {
	k, err := findSubject(ctx, c, s)
	if err != nil || s.SubjectType != "member" {
		return k, err
	}
	var protected bool
	err = c.QueryRow(ctx, `SELECT role = 'admin' OR user_id IS NOT DISTINCT FROM current_user_id() FROM organization_members WHERE user_id = $1`,
		database.ID(s.SubjectID)).Scan(&protected)
	if err == nil && protected {
		err = invalid("Neither an administrator nor the requester can be erased, so that a school keeps its approvers. Change the member's role first, or have someone else ask.")
	}
	return k, err
}

func (b *Box) deleteData(ctx context.Context, c *call, s subject) (object, error) {
	k, err := findErasable(ctx, c, s)
	if err != nil {
		return nil, err
	}
	id := *database.ID(s.SubjectID)
	mentions, err := collect(ctx, c, pgx.RowTo[string], `SELECT mention FROM (`+k.mentions+`) found (mention) WHERE mention IS NOT NULL`, id)
	if err != nil {
		return nil, err
	}
	// It reads the school's whole trail, so it may take as long as a call.
	if _, err := c.Exec(ctx, `SET LOCAL statement_timeout = '2min'`); err != nil {
		return nil, err
	}
	emptied, _ := c.Query(ctx, `SELECT * FROM erase_from_audit(ARRAY(`+k.related+`), $2)`, id, mentionPatterns(mentions))
	auditRows, err := pgx.CollectRows(emptied, pgx.RowToStructByPos[struct {
		ID   string
		Held bool
	}])
	if err != nil {
		return nil, err
	}
	if _, err := c.Exec(ctx, `DELETE FROM `+k.table+` WHERE `+k.key+` IN (`+k.related+`)`, id); err != nil {
		return nil, err
	}
	// The guard keeps a held call's arguments, and then its result for a day. That may be a whole export.
	for _, r := range auditRows {
		if r.Held && r.ID != c.ApprovalID {
			if err := b.approvals.DeleteApproval(ctx, r.ID); err != nil {
				return nil, fmt.Errorf("forgetting a held call: %w", err)
			}
		}
	}
	return object{"erased": true, "subjectType": s.SubjectType, "subjectId": id, "auditRowsEmptied": len(auditRows)}, nil
}
