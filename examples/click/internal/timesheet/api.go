package timesheet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	pageSize   = 5
	maxPayruns = 1000
)

type timecard struct {
	ID         string  `json:"timecard_id"`
	Employee   string  `json:"employee"`
	Email      string  `json:"email"`
	Week       string  `json:"week"`
	Hours      float64 `json:"hours"`
	Status     string  `json:"status"`
	Note       string  `json:"note,omitempty"`
	ApprovedAt string  `json:"approved_at,omitempty"`
}

func sampleTimecards() (cards []*timecard) {
	for _, week := range []string{"2025-W32", "2025-W33", "2025-W34"} {
		for _, name := range []string{"Ada", "Ben", "Cleo", "Dev"} {
			cards = append(cards, &timecard{
				ID: fmt.Sprintf("TC-%d", 1001+len(cards)), Employee: name + " Sample", Email: strings.ToLower(name) + "@example.com",
				Week: week, Hours: 40 - 2.5*float64(len(cards)%3), Status: "pending",
			})
		}
	}
	cards[0].Status, cards[0].ApprovedAt = "approved", "2025-08-11T09:00:00Z"
	cards[1].Status = "rejected"
	return cards
}

func (a *app) list(r *http.Request) (int, any) {
	query := r.URL.Query()
	wants := func(key, value string) bool { return query.Get(key) == "" || strings.EqualFold(query.Get(key), value) }
	items := []*timecard{}
	var next any
	for _, card := range a.timecards {
		if wants("status", card.Status) && wants("employee", card.Employee) && wants("week", card.Week) && "after-"+card.ID > query.Get("cursor") {
			items = append(items, card)
		}
	}
	if len(items) > pageSize {
		items, next = items[:pageSize], "after-"+items[pageSize-1].ID
	}
	return http.StatusOK, map[string]any{"items": items, "next_cursor": next}
}

func (a *app) get(r *http.Request) (int, any) {
	i := slices.IndexFunc(a.timecards, func(card *timecard) bool { return card.ID == r.PathValue("id") })
	if i < 0 {
		return problem(http.StatusNotFound, "no such timecard")
	}
	return http.StatusOK, a.timecards[i]
}

func (a *app) approve(r *http.Request) (int, any) {
	var body struct{ Note string }
	status, found := a.get(r)
	card, ok := found.(*timecard)
	switch {
	case !ok:
		return status, found
	case json.NewDecoder(r.Body).Decode(&body) != nil || len([]rune(body.Note)) > 500:
		return problem(http.StatusUnprocessableEntity, "send a JSON object, with a note of up to 500 characters")
	case card.Status != "pending":
		return problem(http.StatusConflict, "the timecard is "+card.Status)
	}
	card.Status, card.Note, card.ApprovedAt = "approved", body.Note, time.Now().UTC().Format(time.RFC3339)
	return http.StatusOK, map[string]string{"timecard_id": card.ID, "status": card.Status, "approved_at": card.ApprovedAt}
}

func (a *app) schedule(r *http.Request) (int, any) {
	var body struct {
		Date   string `json:"run_date"`
		Since  string `json:"include_approved_since"`
		Source string `json:"source"`
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	_, badDate := time.Parse(time.DateOnly, body.Date)
	switch {
	case err != nil || badDate != nil || body.Source != "web":
		return problem(http.StatusUnprocessableEntity, "send run_date as YYYY-MM-DD, and the source")
	case body.Since > body.Date:
		return problem(http.StatusUnprocessableEntity, "include_approved_since is after run_date")
	case a.payruns[body.Date] != "" || len(a.payruns) >= maxPayruns:
		return problem(http.StatusConflict, "that day is taken")
	}
	a.payruns[body.Date] = fmt.Sprintf("PR-%d", 501+len(a.payruns))
	return http.StatusCreated, map[string]string{"run_id": a.payruns[body.Date], "run_date": body.Date, "status": "scheduled"}
}
