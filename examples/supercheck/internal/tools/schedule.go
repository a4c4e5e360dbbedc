package tools

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	minutesPerDay = 24 * 60

	cronItem  = `([*?]|\w+(-\w+)?)(/\d+)?`
	cronField = cronItem + `(,` + cronItem + `)*`
)

var (
	cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
	// cronForm also keeps out what only this parser accepts, such as a TZ= prefix, "1,,2" or "*-5".
	cronForm = regexp.MustCompile(`^` + cronField + `( ` + cronField + `){4,5}$`)
	// sunday7 finds a day of the week that SuperCheck accepts and the parser does not.
	sunday7 = regexp.MustCompile(`\b7\b`)

	everyMinutes = regexp.MustCompile(`^\*(?:/(\d{1,2}))? \* \* \* \*$`)
	everyHours   = regexp.MustCompile(`^0 \*(?:/(\d{1,2}))? \* \* \*$`)
)

// checkCron refuses what SuperCheck would accept and then never run.
func checkCron(expression string) error {
	const advice = "Give five cron fields in UTC, such as \"0 3 * * *\" for 03:00 each day."
	if !cronForm.MatchString(expression) {
		return invalid("No job was created: %q is not a cron schedule. %s", expression, advice)
	}
	days := strings.LastIndex(expression, " ")
	schedule, err := cronParser.Parse(expression[:days] + sunday7.ReplaceAllString(expression[days:], "6"))
	if err != nil {
		return invalid("No job was created: the schedule is wrong (%v). %s", err, advice)
	}
	if schedule.Next(time.Now().UTC()).IsZero() {
		return invalid("No job was created: %q names a day that never comes. %s", expression, advice)
	}
	return nil
}

// intervalMinutes reads a monitor's schedule: minutes, a duration, or a cron that is an even interval.
func intervalMinutes(schedule string) (int, error) {
	schedule = strings.Join(strings.Fields(schedule), " ")
	minutes, _ := strconv.Atoi(schedule)
	if d, err := time.ParseDuration(schedule); err == nil && d%time.Minute == 0 {
		minutes = int(d / time.Minute)
	} else if step := evenStep(everyMinutes, schedule, 60); step > 0 {
		minutes = step
	} else if step := evenStep(everyHours, schedule, 24); step > 0 {
		minutes = step * 60
	}
	if minutes < 1 || minutes > minutesPerDay {
		return 0, invalid("No monitor was created: it runs at an interval of 1 to 1,440 whole minutes, not at set times. Give a schedule such as \"5m\" or \"2h\".")
	}
	return minutes, nil
}

// evenStep returns the step of a cron of this form, if it divides the cycle.
func evenStep(form *regexp.Regexp, schedule string, cycle int) int {
	match := form.FindStringSubmatch(schedule)
	if match == nil {
		return 0
	}
	if match[1] == "" {
		return 1
	}
	if step, _ := strconv.Atoi(match[1]); step > 0 && cycle%step == 0 {
		return step
	}
	return 0
}
