// Package notice holds what all the pages that Seawall shows to visitors have in common.
package notice

// Top begins a page, up to its title. The page needs nothing from outside, not even an icon.
const Top = `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">` +
	`<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">` +
	`<style>body{font:1.1rem/1.5 system-ui,sans-serif;max-width:30rem;margin:18vh auto 2rem;padding:0 1.25rem}` +
	`h1{font-size:1.6rem;line-height:1.2}progress{width:100%}small{opacity:.7}</style>`
