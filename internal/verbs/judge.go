// Package verbs tells from a tool's name what the tool does.
//
// Taking a writer for a read is the dangerous mistake, so a name that can be
// understood both ways is a writer or [Unknown].
package verbs

import "slices"

// An Effect is what a name says its tool does, from the mildest to the worst.
type Effect uint8

// The effects. Unknown means that the name does not say.
const (
	Unknown Effect = iota
	Read
	Execute
	Create
	Update
	Delete
)

// Judge returns the strictest effect that name speaks of. It returns Read only
// if every clause of the name reads, and Unknown if the name is not [Legible].
func Judge(name string) Effect {
	if !Legible(name) {
		return Unknown
	}
	strictest, doubt := Unknown, false
	var previous clause
	for _, c := range clausesOf(split(name)) {
		if c.extendsObjectOf(previous) {
			continue
		}
		effect := c.effect()
		strictest = max(strictest, effect)
		doubt = doubt || effect == Unknown
		previous = c
	}
	if doubt && strictest == Read {
		return Unknown
	}
	return strictest
}

// A clause is the terms between two conjunctions. It is never empty.
type clause []term

func clausesOf(words []string) []clause {
	var clauses []clause
	for len(words) > 0 {
		end := slices.IndexFunc(words, func(word string) bool { return conjunctions[word] })
		if end < 0 {
			return append(clauses, termsOf(words))
		}
		if end > 0 {
			clauses = append(clauses, termsOf(words[:end]))
		}
		words = words[end+1:]
	}
	return clauses
}

func (c clause) last() term { return c[len(c)-1] }

// extendsObjectOf recognises the second noun of list_users_and_groups.
func (c clause) extendsObjectOf(previous clause) bool {
	return len(previous) > 1 && len(c) == 1 && c[0].role == unlisted && c[0].plural()
}

// core drops the qualifiers, such as "by id", that follow the verb and its object.
func (c clause) core() clause {
	for i, t := range c {
		if i > 0 && prepositions[t.text] {
			return c[:i]
		}
	}
	return c
}

func (c clause) effect() Effect {
	written := c.strictest(verb)
	head := slices.IndexFunc(c, func(t term) bool { return t.role == verb || t.role == verbOrNoun })
	if written <= Read && c.reads(head) {
		return Read
	}
	if written <= Read && head >= 0 && c[head].effect == Read {
		return Unknown
	}
	return c.writes(head)
}

func (c clause) strictest(r role) Effect {
	strictest := Unknown
	for _, t := range c {
		if t.role == r {
			strictest = max(strictest, t.effect)
		}
	}
	return strictest
}

// reads judges a clause that has no unmistakable writing verb. Its first verb
// is at head, which is negative if there is none.
func (c clause) reads(head int) bool {
	core := c.core()
	switch {
	case core.last().text == "get":
		return true // backup_policy_get: get is nothing's object
	case head >= 0 && c[head].readVerb() && head < len(core):
		return c[head].role == verb || !core.mayBeActedOn(head)
	}
	return core.inquires() || head < 0 && core.namesReport()
}

// mayBeActedOn reports whether the read verb at head may be a noun instead, as
// in list_item_update, unlike list_run_artifacts.
func (c clause) mayBeActedOn(head int) bool {
	object := c[head+1:]
	i := slices.IndexFunc(object, func(t term) bool {
		return t.effect != Read && (t.role == verbOrNoun || t.role == action)
	})
	if i < 0 || c.last().role == report {
		return false
	}
	// A plural does not settle todo_list_update_items or search_upload_documents.
	mayEndPrefix := head > 0 || c[head].text != "list"
	if mayEndPrefix && i == 0 && len(object) > 1 && object[0].effect > Execute {
		return true
	}
	return !c.last().plural()
}

// inquires tells check_build_status and metrics_query from check_box and sql_query.
func (c clause) inquires() bool {
	first := slices.IndexFunc(c, func(t term) bool { return t.role != unlisted && t.role != report })
	switch {
	case first < 0 || c[first].role != inquiry:
		return false
	case first == len(c)-1:
		return first > 0 && c[first-1].role == report
	}
	return c.last().informative()
}

// namesReport recognises git_status, unless some word may be a verb, as in email_summary.
func (c clause) namesReport() bool {
	return c.last().role == report && !slices.ContainsFunc(c, func(t term) bool {
		return t.role != unlisted && t.role != report
	})
}

// writes returns the effect of a clause that is not a read, or Unknown.
func (c clause) writes(head int) Effect {
	effect := max(c.strictest(verb), c.strictest(action))
	if head >= 0 {
		effect = max(effect, c[head].effect)
		// A vague verb takes on its object's effect (run_cleanup), and a noun
		// that comes first yields to the verb that follows (backup_restore).
		if c[head].effect <= Execute || c[head].role == verbOrNoun {
			effect = max(effect, c.strictest(verbOrNoun))
		}
	} else {
		effect = max(effect, c.nounAsVerb())
	}
	if effect == Read {
		return Unknown
	}
	return effect
}

// nounAsVerb finds the verb of slack_post_message. A noun that ends the name,
// as in zap_comment, is more likely the object of a verb that the table lacks.
func (c clause) nounAsVerb() Effect {
	i := slices.IndexFunc(c, func(t term) bool { return t.role == mostlyNoun })
	if i < 0 || i > 0 && i == len(c)-1 || c.last().role == report {
		return Unknown
	}
	return c[i].effect
}
