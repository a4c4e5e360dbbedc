package report

import (
	"bytes"
	"fmt"
	"time"
)

// A Document is one school's report for one year.
type Document struct {
	School, Year string
	Made         time.Time
	Funds        []*Fund
}

// A PDF is a rendered document.
type PDF struct {
	Bytes []byte
	Pages int
	// Missing has the characters that were shown as question marks.
	Missing string
}

// A layout writes a document from the top down.
type layout struct {
	*canvas
	y float64
}

// Render gives each fund its own pages: totals, a chart and every activity.
func (d Document) Render() (PDF, error) {
	c, err := newCanvas()
	if err != nil {
		return PDF{}, err
	}
	l, school := &layout{canvas: c}, c.printable(d.School)
	l.SetTitle(school+": financial report "+d.Year, true)
	l.SetLang("en-GB")
	l.SetCreationDate(d.Made)
	l.SetFooterFunc(func() {
		l.box(margin, bottom+6, width, 0.2, rule)
		l.style("", 8, muted)
		l.put(margin, bottom+7, width, 5, "L", "Financial report "+d.Year+" · made on "+d.Made.Format("2 January 2006"))
		l.put(margin, bottom+7, width, 5, "R", fmt.Sprintf("Page %d", l.PageNo()))
	})
	for _, fund := range d.Funds {
		l.AddPage()
		l.banner(school, fund.Title+" "+d.Year)
		l.totals(fund)
		l.chart(fund)
		l.table(fund)
	}
	var out bytes.Buffer
	pages := l.PageCount()
	err = l.Output(&out)
	return PDF{out.Bytes(), pages, string(l.missing)}, err
}

func (l *layout) banner(school, title string) {
	l.style("", 12, white)
	lines := l.wrap(school, width)
	height := 28 + 5.5*float64(len(lines))
	l.box(0, 0, 210, height, accent)
	for i, line := range lines {
		l.put(margin, 11+5.5*float64(i), width, 5.5, "L", line)
	}
	l.style("B", 21, white)
	l.put(margin, height-16, width, 10, "L", title)
	l.y = height + 9
}

func (l *layout) totals(f *Fund) {
	const gap, w = 4.0, (width - 3*4.0) / 4
	for i, card := range []struct {
		label  string
		amount Pence
	}{{"Funding", f.Funding}, {"Planned", f.Allocated}, {"Spent", f.Spent}, {"Funding left", f.Remaining}} {
		x := margin + float64(i)*(w+gap)
		l.box(x, l.y, w, 20, wash)
		l.style("", 9, muted)
		l.put(x+4, l.y+3, w-8, 5, "L", card.label)
		l.style("B", 14, shadeOf(card.amount))
		l.shrink(card.amount.Pounds(), w-8, 14)
		l.put(x+4, l.y+9, w-8, 8, "L", card.amount.Pounds())
	}
	l.y += 29
}

func shadeOf(amount Pence) color {
	if amount < 0 {
		return alert
	}
	return ink
}

func (l *layout) heading(text string) {
	l.style("B", 12, ink)
	l.put(margin, l.y, width, 6, "L", text)
	l.y += 9
}

func (l *layout) chart(f *Fund) {
	const labels, longest, bar = 50.0, width - 50 - 28, 4.2
	l.style("", 8.5, muted)
	for i, shade := range []color{pale, accent} {
		x := margin + width - 37 + float64(i)*22
		l.box(x, l.y+1.5, 3, 3, shade)
		l.put(x+4.5, l.y, 16, 6, "L", []string{"Planned", "Spent"}[i])
	}
	l.heading("Planned and actual spending")
	largest, top := Pence(1), l.y
	for _, g := range f.Groups {
		largest = max(largest, g.Allocated, g.Spent)
	}
	for _, g := range f.Groups {
		l.style("", 9, ink)
		l.put(margin, l.y, labels, 2*bar, "L", fmt.Sprintf("%d  %s", g.Number, g.Name))
		l.style("", 8, muted)
		for i, amount := range []Pence{g.Allocated, g.Spent} {
			length := longest * float64(max(amount, 0)) / float64(largest)
			if length > 0 {
				l.box(margin+labels, l.y, length, bar-0.4, []color{pale, accent}[i])
			}
			l.put(margin+labels+length+1.5, l.y, 26, bar-0.4, "L", amount.Pounds())
			l.y += bar
		}
		l.y += 3.5
	}
	l.box(margin+labels-0.25, top-1.5, 0.25, l.y-top-1, muted)
	l.y += 6
}

const (
	amountWidth = 27.0
	nameWidth   = width - 3*amountWidth - 6
	lineHeight  = 4.4
	padding     = 1.5
)

func (l *layout) table(f *Fund) {
	l.heading("Activities")
	l.columnHeads()
	for _, g := range f.Groups {
		if len(g.Activities) > 0 {
			l.room(f, 3*(lineHeight+2*padding)) // A group's name stays with its first activity.
			l.row(f, "B", fmt.Sprintf("%d  %s", g.Number, g.Name), g.Allocated, g.Spent)
		}
		for _, a := range g.Activities {
			l.row(f, "", l.printable(a.Name), a.Allocated, a.Spent)
		}
	}
	l.room(f, 2*(lineHeight+2*padding))
	l.box(margin, l.y, width, 0.5, ink)
	l.y += 0.5
	l.row(f, "B", "Total", f.Allocated, f.Spent)
	l.style("", 8, muted)
	l.put(margin+2, l.y+1, width, 5, "L", "Variance is planned less spent, so a negative one is an overspend.")
}

func (l *layout) columnHeads() {
	l.style("B", 8.5, muted)
	l.put(margin+2, l.y, nameWidth, 5, "L", "Activity")
	for i, name := range []string{"Planned", "Spent", "Variance"} {
		l.put(amountColumn(i), l.y, amountWidth, 5, "R", name)
	}
	l.y += 6
}

func amountColumn(i int) float64 { return margin + width - 2 - float64(3-i)*amountWidth }

// room begins a new page unless the height fits on this one.
func (l *layout) room(f *Fund, height float64) {
	if l.y+height > bottom {
		l.AddPage()
		l.y = margin
		l.heading(f.Title + ", continued")
		l.columnHeads()
	}
}

func (l *layout) row(f *Fund, weight, name string, planned, spent Pence) {
	l.style(weight, 9, ink)
	lines := l.wrap(name, nameWidth)
	height := float64(len(lines))*lineHeight + 2*padding
	l.room(f, height)
	if weight == "B" {
		l.box(margin, l.y, width, height, wash)
	}
	l.box(margin, l.y+height-0.15, width, 0.15, rule)
	l.style(weight, 9, ink)
	for i, line := range lines {
		l.put(margin+2, l.y+padding+float64(i)*lineHeight, nameWidth, lineHeight, "L", line)
	}
	for i, amount := range []Pence{planned, spent, planned - spent} {
		l.style(weight, 9, shadeOf(amount))
		l.shrink(amount.Pounds(), amountWidth-2, 9)
		l.put(amountColumn(i), l.y+padding, amountWidth, lineHeight, "R", amount.Pounds())
	}
	l.y += height
}
