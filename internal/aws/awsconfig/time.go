package awsconfig

import "time"

// ParseTime reads the timestamps that AWS's tools and credential helpers write.
// One with no zone could be off by hours, and is refused.
func ParseTime(text string) (time.Time, bool) {
	for _, layout := range []string{
		time.RFC3339,
		"2006-01-02T15:04:05Z0700",
		"2006-01-02T15:04:05Z07",
		"2006-01-02T15:04Z07:00",
		"2006-01-02T15:04:05UTC",
		"2006-01-02 15:04:05Z07:00",
		"2006-01-02 15:04:05 Z0700 MST",
		"2006-01-02 15:04:05 UTC",
		"Mon, 2 Jan 2006 15:04:05 GMT",
		"Mon, 2 Jan 2006 15:04:05 UTC",
		"Mon, 2 Jan 2006 15:04:05 -0700",
	} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
