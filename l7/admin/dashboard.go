package admin

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"github.com/valyala/fasthttp"
)

//go:embed dashboard
var dashboardFiles embed.FS

// document is the body of an answer, with its type.
type document struct {
	contentType string
	body        []byte
}

func (d document) write(ctx *fasthttp.RequestCtx) {
	ctx.SetContentType(d.contentType)
	ctx.Response.Header.Set("Cache-Control", "no-store")
	ctx.Response.Header.Set("X-Content-Type-Options", "nosniff")
	ctx.SetBody(d.body)
}

// dashboard is one page with its style and script inside, since a browser would ask for others without the token.
type dashboard struct {
	document
	securityPolicy string
}

func newDashboard() dashboard {
	read := func(name string) string {
		content, _ := dashboardFiles.ReadFile("dashboard/" + name) // it is compiled in
		return string(content)
	}
	// The modules are joined into one, each after those that it imports.
	var script strings.Builder
	for _, name := range []string{"dom", "format", "history", "charts", "api", "words", "culprit", "verdict", "answers", "tables", "groups", "sites", "panels", "form", "changes", "lookup", "main"} {
		for line := range strings.Lines(read(name + ".js")) {
			if !strings.HasPrefix(line, "import ") {
				script.WriteString(line)
			}
		}
	}
	style := read("style.css")
	page := strings.NewReplacer("/* style */", style, "/* script */", script.String()).Replace(read("index.html"))
	return dashboard{
		document{"text/html; charset=utf-8", []byte(page)},
		// With no trusted types, the browser itself refuses to make markup of any text.
		fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; connect-src 'self'; img-src data:; base-uri 'none'; "+
			"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
			hashSource(script.String()), hashSource(style)),
	}
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func wantsDashboard(ctx *fasthttp.RequestCtx) bool {
	return string(ctx.URI().PathOriginal()) == "/" && (ctx.IsGet() || ctx.IsHead())
}

// showDashboard also sends the page with a 401: it holds no data, and is where a person types the token.
func (s *Server) showDashboard(ctx *fasthttp.RequestCtx) {
	if err := s.guard(&ctx.Request, s.options.State(), false); err != nil {
		writeError(ctx, err)
		if ctx.Response.StatusCode() != http.StatusUnauthorized {
			return
		}
	}
	ctx.Response.Header.Set("Content-Security-Policy", s.dashboard.securityPolicy)
	ctx.Response.Header.Set("Referrer-Policy", "no-referrer")
	s.dashboard.write(ctx)
}
