package infer

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
)

var (
	pageKey   = regexp.MustCompile(`^(page|current_page|page_(number|no|num|index))$`)
	offsetKey = regexp.MustCompile(`^(offset|skip|start_at|start_index|page_offset)$`)
	cursorKey = regexp.MustCompile(`cursor|^(page_)?after$|(page|next|skip|continuation)_?token|^marker$`)
	lastIDKey = regexp.MustCompile(`^(starting_after|after_id)$`)
	moreKey   = regexp.MustCompile(`^(has_more|has_next|has_next_page|more|next|next_page|next_url|(odata_)?next_link)$`)
	plainKey  = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

func jsonPath(path []string) string {
	var text strings.Builder
	text.WriteString("$")
	for _, key := range path {
		if plainKey.MatchString(key) {
			text.WriteString("." + key)
			continue
		}
		quoted, _ := json.Marshal(key)
		text.WriteString("[" + string(quoted) + "]")
	}
	return text.String()
}

// listPath returns where a reply has its longest array of objects, unless the reply is a record with an id of its own.
func listPath(reply map[string]any) (found []string) {
	longest, isRecord := 0, false
	walk(reply, nil, func(path []string, value any) {
		items, _ := value.([]any)
		if len(all[map[string]any](items)) > longest {
			found, longest = path, len(items)
		}
		isRecord = isRecord || len(path) == 1 && slices.Contains([]string{"id", "uuid", "slug"}, path[0])
	})
	if isRecord {
		return nil
	}
	return found
}

func (e *endpoint) itemsPath() string {
	return usual(e.calls, func(c *call) string {
		if path := listPath(c.reply); path != nil {
			return jsonPath(path)
		}
		return ""
	})
}

func (e *endpoint) inferPagination() {
	e.Action.Request.Body = e.first.body // The class of a GraphQL request is in its body.
	if e.Action.Mutates() || e.itemsPath() == "" {
		return
	}
	places := map[string]any{}
	for _, c := range e.calls {
		maps.Copy(places, c.leaves)
	}
	for _, at := range slices.Sorted(maps.Keys(places)) {
		key, values := trace.Snake(keyOf(at)), e.column(func(c *call) any { return c.leaves[at] })
		pages := &action.Pagination{Param: key, Items: e.itemsPath()}
		isNumber := allMatch(present(values), integer)
		switch {
		case pageKey.MatchString(key) && isNumber:
			pages.Type, pages.Start = action.ByPage, 1
			if slices.Contains(action.Texts(values), "0") {
				pages.Start = 0
			}
		case offsetKey.MatchString(key) && isNumber, key == "start" && isNumber && slices.Contains(action.Texts(values), "0"):
			pages.Type = action.ByOffset
		case lastIDKey.MatchString(key) && action.Select(pages.Items+"[-1].id", e.first.reply) != nil:
			pages.Type, pages.Next = action.ByCursor, pages.Items+"[-1].id"
		default:
			if pages.Type, pages.Next = action.ByCursor, e.cursorPath(keyOf(at), values); pages.Next == "" {
				continue
			}
		}
		for _, c := range e.calls {
			walk(c.reply, nil, func(path []string, _ any) {
				if moreKey.MatchString(trace.Snake(path[len(path)-1])) && jsonPath(path) != pages.Next {
					pages.More = jsonPath(path)
				}
			})
		}
		e.Action.Pagination, e.pagePlace = pages, at
		return
	}
}

// cursorPath returns where one reply held what a later call sent, alone or in a link.
func (e *endpoint) cursorPath(key string, values []any) (found string) {
	isCursor := cursorKey.MatchString(trace.Snake(key))
	for i := 1; i < len(e.calls) && found == ""; i++ {
		sent, _ := action.Text(values[i])
		if previous, _ := action.Text(values[i-1]); sent == "" || sent == previous {
			continue
		}
		walk(e.calls[i-1].reply, nil, func(path []string, value any) {
			name := trace.Snake(strings.Join(path, "_"))
			text, _ := action.Text(value)
			isNext := strings.Contains(name, "next")
			if text == sent && (isCursor || cursorKey.MatchString(name) || isNext) || isCursor && isNext && action.CursorIn(text, key) == sent {
				found = jsonPath(path)
			}
		})
	}
	return found
}

// inferFind makes a search return its one match, if each input is a field of the items.
func (e *endpoint) inferFind() {
	a := &e.Action
	if e.verb != "find" || a.Mutates() {
		return
	}
	match := map[string]string{}
	for i, c := range e.calls {
		items, _ := action.Select(e.itemsPath(), c.reply).([]any)
		for _, item := range all[map[string]any](items) {
			for _, field := range slices.Sorted(maps.Keys(item)) {
				if values := e.inputs[trace.Snake(field)]; values != nil && slices.Equal(action.Texts(values[i]), action.Texts(item[field])) {
					match[field] = trace.Snake(field)
				}
			}
		}
	}
	if len(match) > 0 && len(match) == len(e.inputs)-len(e.first.params) {
		a.Find = &action.Find{Items: e.itemsPath(), Match: match}
		a.InputSchema.Required = slices.Sorted(maps.Keys(e.inputs))
	}
}
