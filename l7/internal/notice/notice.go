// Package notice holds what all the pages that Seawall shows to visitors have in common.
package notice

import (
	"strconv"
	"time"

	"seawall/l7/internal/reference"
)

// Top begins a page, up to its title. The page needs nothing from outside, not even an icon.
const Top = `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">` +
	`<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">` +
	`<style>body{font:1.1rem/1.5 system-ui,sans-serif;max-width:30rem;margin:18vh auto 2rem;padding:0 1.25rem}` +
	`h1{font-size:1.6rem;line-height:1.2}progress{width:100%}small{opacity:.7}</style>`

// AppendEnd ends a page with the reference that a visitor can quote.
func AppendEnd(page []byte, ref reference.Reference) []byte {
	return append(ref.Append(append(page, "<p><small>Reference "...)), "</small></p></html>\n"...)
}

// AppendWait writes a time as a person would say it, rounded up so that waiting as told is enough.
func AppendWait(dst []byte, wait time.Duration) []byte {
	const day = 24 * time.Hour
	unit, name := day, " day"
	switch {
	case wait < 2*time.Minute:
		unit, name = time.Second, " second"
	case wait < 2*time.Hour:
		unit, name = time.Minute, " minute"
	case wait < 2*day:
		unit, name = time.Hour, " hour"
	}
	return appendCount(dst, int64(max(wait-1, 0)/unit)+1, name)
}

func appendCount(dst []byte, count int64, name string) []byte {
	dst = append(strconv.AppendInt(dst, count, 10), name...)
	if count != 1 {
		dst = append(dst, 's')
	}
	return dst
}

// AppendSize writes a limit in bytes, rounded down so that keeping to it is enough.
func AppendSize(dst []byte, size int64) []byte {
	unit, name := int64(1<<30), " GB"
	switch {
	case size < 1<<10:
		return appendCount(dst, size, " byte")
	case size < 1<<20:
		unit, name = 1<<10, " KB"
	case size < 1<<30:
		unit, name = 1<<20, " MB"
	}
	dst = strconv.AppendInt(dst, size/unit, 10)
	if tenths := size % unit * 10 / unit; tenths > 0 {
		dst = append(dst, '.', '0'+byte(tenths))
	}
	return append(dst, name...)
}
