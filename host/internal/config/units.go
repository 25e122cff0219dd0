package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const (
	day = 24 * time.Hour

	kib int64 = 1 << 10
	mib int64 = 1 << 20
	gib int64 = 1 << 30
)

func (t *table) duration(name string, fallback time.Duration) time.Duration {
	if _, ok := t.values[name].(string); !ok {
		get[string](t, name, `a duration with its unit, in quotes, such as "30s"`)
		return fallback
	}
	return parsed(t, name, fallback, func(text string) (time.Duration, error) {
		if duration, ok := ParseDuration(text); ok && duration > 0 {
			return duration, nil
		}
		return 0, fmt.Errorf(`is %q; it must be a duration above zero, such as "250ms", "30s", "10m", "2h" or "90d"`, diag.Clip(text, 40))
	})
}

var wholeDays = regexp.MustCompile(`^(\d{1,5})d$`)

// ParseDuration reads a duration that is not negative, such as "90s" or "30d".
func ParseDuration(text string) (_ time.Duration, ok bool) {
	plain := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if match := wholeDays.FindStringSubmatch(plain); match != nil {
		days, _ := strconv.Atoi(match[1])
		plain = strconv.Itoa(days*24) + "h"
	}
	duration, err := time.ParseDuration(plain)
	return duration, err == nil && duration >= 0
}

// sizeForm keeps out commas, which humanize drops: "1,5MiB" would be 15 MiB.
var sizeForm = regexp.MustCompile(`^\d+(\.\d+)? *[A-Za-z]*$`)

// size reads text with a unit, or a whole number of bytes.
func (t *table) size(name string, fallback, least, most int64) int64 {
	if bytes, ok := t.values[name].(int64); ok {
		t.values[name] = strconv.FormatInt(bytes, 10)
	}
	return parsed(t, name, fallback, func(text string) (int64, error) {
		bytes, err := humanize.ParseBytes(text)
		if err != nil || !sizeForm.MatchString(text) {
			return 0, fmt.Errorf(`is %q; it must be a size such as "512KiB", "8MiB" or "1GiB"`, diag.Clip(text, 40))
		}
		if bytes > math.MaxInt64 || int64(bytes) < least || int64(bytes) > most {
			return 0, fmt.Errorf("is %s; it must be from %s to %s", humanize.IBytes(bytes), humanize.IBytes(uint64(least)), humanize.IBytes(uint64(most)))
		}
		return int64(bytes), nil
	})
}

// moment reads a date or a time, quoted or not.
func (t *table) moment(name string) time.Time {
	if value, ok := t.values[name].(time.Time); ok {
		layout := time.RFC3339
		if zone := value.Location().String(); zone == "date-local" || zone == "datetime-local" {
			layout = time.DateTime
		} else if zone == "time-local" {
			layout = time.TimeOnly
		}
		t.values[name] = value.Format(layout)
	}
	return parsed(t, name, time.Time{}, func(text string) (time.Time, error) {
		if moment, ok := ParseMoment(text); ok {
			return moment, nil
		}
		return time.Time{}, fmt.Errorf("is %q; it must be a date such as 2030-01-31 or 2030-01-31T18:00:00Z", diag.Clip(text, 40))
	})
}

// ParseMoment reads a date or a time. Without an offset it is UTC, so that it
// means the same on every machine.
func ParseMoment(text string) (_ time.Time, ok bool) {
	plain := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.Parse(layout, plain); err == nil && !moment.IsZero() {
			return moment.UTC(), true
		}
	}
	return time.Time{}, false
}
