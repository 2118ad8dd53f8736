package main

import (
	"bytes"
	"fmt"
	"html"
	"image"
	"image/png"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/cgi"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"seawall/netedge/kernelban/netnstest"
)

// Each of these tests has a real application behind its preset, in a network namespace. make test-apps installs them.

const appAddr, frontURL, appPassword = "127.0.0.1:3000", "http://127.0.0.1:8080", "a long enough password"

func hasApps() bool { return os.Getenv("TEST_APPS") != "" }

func enterWithApps(t *testing.T) bool {
	if !hasApps() {
		t.Skip("make test-apps runs this")
	}
	return netnstest.Enter(t)
}

// day is a user with a browser's habits.
type day struct {
	t      *testing.T
	proxy  *process
	client *http.Client
}

func beginDay(t *testing.T, preset string) *day {
	eventually(t, preset, func() bool { return isOpen(appAddr) })
	proxy := spawn(t, binary, "--upstream", appAddr, "--preset", preset, "--compress", "--shm", "off").listening()
	return &day{t, proxy, &http.Client{Jar: must(cookiejar.New(nil)), Timeout: 3 * patience}}
}

func (d *day) do(method, target, contentType string, body io.Reader, wanted ...string) string {
	d.t.Helper()
	request := must(http.NewRequest(method, frontURL+strings.TrimPrefix(target, frontURL), body))
	request.Header.Set("Accept", "text/html,*/*")
	request.Header.Set("User-Agent", "Mozilla/5.0")
	request.Header.Set("Content-Type", contentType)
	response := must(d.client.Do(request))
	defer response.Body.Close()
	page := string(must(io.ReadAll(response.Body)))
	for _, part := range append(wanted, "") {
		if response.StatusCode >= http.StatusBadRequest || !strings.Contains(page, part) {
			d.t.Fatalf("%s %s: got %s, want %q in:\n%.3000s", method, target, response.Status, part, page)
		}
	}
	return page
}

var assetLink = regexp.MustCompile(`(?:<script[^>]* src|<img[^>]* src|<link[^>]*stylesheet[^>]* href)=["']((?:` + frontURL + `)?/[^/][^"']*)`)

// visit loads a page and its assets.
func (d *day) visit(target string, wanted ...string) string {
	d.t.Helper()
	page := d.do(http.MethodGet, target, "", nil, wanted...)
	for _, link := range assetLink.FindAllStringSubmatch(page, -1) {
		d.do(http.MethodGet, html.UnescapeString(link[1]), "", nil)
	}
	return page
}

var (
	hiddenInput = regexp.MustCompile(`<input[^>]*type=["']hidden["'][^>]*>`)
	inputName   = regexp.MustCompile(`name=["']([^"']*)`)
	inputValue  = regexp.MustCompile(`value=["']([^"']*)`)
)

// formOn returns a page's hidden fields, with the given names and values over them.
func formOn(page string, pairs ...string) url.Values {
	form := url.Values{}
	for _, input := range hiddenInput.FindAllString(page, -1) {
		if name, value := inputName.FindStringSubmatch(input), inputValue.FindStringSubmatch(input); name != nil && value != nil {
			form.Set(name[1], html.UnescapeString(value[1]))
		}
	}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return form
}

func (d *day) submit(target string, form url.Values, wanted ...string) {
	d.t.Helper()
	d.do(http.MethodPost, target, "application/x-www-form-urlencoded", strings.NewReader(form.Encode()), wanted...)
}

// upload sends a picture that is larger than the default body cap.
func (d *day) upload(target, field string, form url.Values, wanted ...string) {
	d.t.Helper()
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	for name := range form {
		must(io.WriteString(must(parts.CreateFormField(name)), form.Get(name)))
	}
	picture := image.NewNRGBA(image.Rect(0, 0, 1700, 1700))
	for i := range picture.Pix {
		picture.Pix[i] = byte(i % 7) // no pattern that an application could take for a script
	}
	if err := (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(must(parts.CreateFormFile(field, "Picture.png")), picture); err != nil || parts.Close() != nil {
		d.t.Fatal(err)
	}
	d.do(http.MethodPost, target, parts.FormDataContentType(), &body, wanted...)
}

// end checks that nothing was refused, and that the application has confirmed the user's session.
func (d *day) end(hasMembers bool) {
	d.t.Helper()
	o := d.proxy.operator()
	eventually(d.t, "a member's request", func() bool {
		d.do(http.MethodGet, "/", "", nil)
		return !hasMembers || o.status().Ranks["member"].Served > 0
	})
	if status := o.status(); len(status.Refused)+len(status.Warnings) > 0 {
		d.t.Errorf("refused: %v; warnings: %q", status.Refused, status.Warnings)
	}
}

// pushTo pushes a commit that is larger than the default body cap, clones it, and returns its id.
func pushTo(t *testing.T, url string) string {
	work, clone := t.TempDir(), t.TempDir()
	git(t, work, "init", "--initial-branch=main")
	writeFile(t, work+"/data", noise(12<<20))
	writeFile(t, work+"/README.md", "A needle.\n")
	git(t, work, "add", ".")
	git(t, work, "commit", "-m", "Add a needle")
	git(t, work, "push", url, "main")
	git(t, clone, "clone", "--branch", "main", url, ".")
	return strings.TrimSpace(succeed(t, nil, "git", "-C", clone, "rev-parse", "HEAD"))
}

func TestADayWithGitea(t *testing.T) {
	if !enterWithApps(t) {
		return
	}
	dir := openDir(t)
	writeFile(t, dir+"/app.ini", fmt.Sprintf("[server]\nHTTP_ADDR=127.0.0.1\nROOT_URL=%s\nDISABLE_SSH=true\nOFFLINE_MODE=true\n[database]\nDB_TYPE=sqlite3\n"+
		"[security]\nINSTALL_LOCK=true\n[repository]\nENABLE_PUSH_CREATE_USER=true\n[attachment]\nMAX_SIZE=100\n[log]\nLEVEL=Error\n", frontURL))
	succeed(t, nil, "chown", "-R", "65534", dir)
	gitea := func(args ...string) []string { // it refuses to run as root
		return append([]string{"--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=keep", "env", "HOME=" + dir, "USER=gitea",
			must(exec.LookPath("gitea")), "--work-path", dir, "--config", dir + "/app.ini"}, args...)
	}
	t.Chdir(dir)
	succeed(t, nil, "setpriv", gitea("migrate")...)
	succeed(t, nil, "setpriv", gitea("admin", "user", "create", "--username=ann", "--password="+appPassword, "--email=ann@site.example", "--must-change-password=false")...)
	spawn(t, "setpriv", gitea("web")...)
	d := beginDay(t, "gitea")

	d.submit("/user/login", formOn(d.visit("/user/login"), "user_name", "ann", "password", appPassword), "/user/logout")
	commit := pushTo(t, "http://"+url.UserPassword("ann", appPassword).String()+"@127.0.0.1:8080/ann/app.git")
	eventually(t, "the branch", func() bool { return strings.Contains(d.visit("/ann/app"), "A needle.") })
	for _, page := range []string{"commits/branch/main", "commit/" + commit, "blame/branch/main/README.md", "raw/branch/main/README.md", "search?q=needle", "archive/main.zip"} {
		d.visit("/ann/app/" + page)
	}
	const editor = "/ann/app/_edit/main/README.md"
	d.submit(editor, formOn(d.visit(editor), "content", "Another needle.", "tree_path", "README.md", "commit_choice", "direct"))
	d.visit("/ann/app/raw/branch/main/README.md", "Another needle.")
	d.upload("/ann/app/issues/attachments", "file", formOn(d.visit("/ann/app/issues/new")), "uuid")
	d.end(true)
}

func TestADayWithCgit(t *testing.T) {
	if !enterWithApps(t) {
		return
	}
	root := t.TempDir()
	git(t, root, "init", "--bare", "--initial-branch=main", "app.git")
	config := writeFile(t, root+"/cgitrc", "css=/cgit-css/cgit.css\nlogo=/cgit-css/cgit.png\nvirtual-root=/\nenable-blame=1\nsnapshots=tar.gz\nscan-path="+root+"\n")
	pages := &cgi.Handler{Path: "/usr/lib/cgit/cgit.cgi", Env: []string{"CGIT_CONFIG=" + config}}
	backend := &cgi.Handler{Path: must(exec.LookPath("git")), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=ann"}}
	serveAt(t, appAddr, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // Go's CGI host takes no chunked bodies
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		switch {
		case strings.HasPrefix(r.URL.Path, "/cgit-css/"):
			http.ServeFile(w, r, "/usr/share/cgit/"+filepath.Base(r.URL.Path))
		case strings.HasSuffix(r.RequestURI, "-pack"):
			backend.ServeHTTP(w, r)
		default:
			pages.ServeHTTP(w, r)
		}
	})
	d := beginDay(t, "cgit")

	commit := pushTo(t, frontURL+"/app.git")
	for _, page := range []string{"", "log/", "log/?qt=grep&q=needle", "commit/?id=" + commit, "tree/README.md", "blame/README.md", "plain/README.md"} {
		d.visit("/app.git/"+page, "needle")
	}
	d.visit("/app.git/snapshot/app-main.tar.gz")
	succeed(t, []string{"GIT_SMART_HTTP=0"}, "git", "clone", "-q", frontURL+"/app.git", t.TempDir())
	d.end(false)
}

func startPHP(t *testing.T, root string, environ ...string) {
	spawn(t, "env", append(environ, "php", "-d", "upload_max_filesize=64M", "-d", "post_max_size=64M", "-d", "memory_limit=512M", "-d", "display_errors=0", "-S", appAddr, "-t", root)...)
}

func TestADayWithWordPress(t *testing.T) {
	if !enterWithApps(t) {
		return
	}
	dir := t.TempDir()
	database := []string{"--no-defaults", "--user=root", "--datadir=" + dir + "/data"}
	succeed(t, nil, "mariadb-install-db", database...)
	spawn(t, "mariadbd", append(database, "--socket="+dir+"/socket", "--skip-grant-tables", "--bind-address=127.0.0.1")...).await("ready for connections")
	succeed(t, nil, "cp", "-rL", "/usr/share/wordpress", dir+"/site")
	writeFile(t, dir+"/site/wp-config.php", `<?php define('DB_NAME', 'test'); define('DB_USER', 'root'); define('DB_PASSWORD', ''); define('DB_HOST', '127.0.0.1');
		define('DISABLE_WP_CRON', true); define('WP_HTTP_BLOCK_EXTERNAL', true); $table_prefix = 'wp_'; require_once __DIR__ . '/wp-settings.php';`)
	startPHP(t, dir+"/site", "PHP_CLI_SERVER_WORKERS=1")
	d := beginDay(t, "wordpress")

	d.submit("/wp-admin/install.php?step=2", formOn("", "weblog_title", "Blog", "user_name", "ann", "admin_password", appPassword, "admin_password2", appPassword,
		"admin_email", "ann@site.example"), "Success")
	d.submit("/wp-login.php", formOn(d.visit("/wp-login.php"), "log", "ann", "pwd", appPassword), "Dashboard")
	d.visit("/wp-admin/post-new.php")
	nonce := d.do(http.MethodGet, "/wp-admin/admin-ajax.php?action=rest-nonce", "", nil)
	d.submit("/?rest_route=/wp/v2/posts&_wpnonce="+nonce, formOn("", "title", "A needle", "status", "publish"), "A needle")
	d.upload("/?rest_route=/wp/v2/media&_wpnonce="+nonce, "file", nil, "source_url")
	d.visit("/?s=needle", "A needle")
	d.submit("/wp-comments-post.php", formOn(d.visit("/?p=1"), "comment", "Well found."), "Well found.")
	d.end(true)
}

func TestADayWithMediaWiki(t *testing.T) {
	if !enterWithApps(t) {
		return
	}
	const root = "/usr/share/mediawiki"
	dir := t.TempDir()
	settings := "MW_CONFIG_FILE=" + dir + "/LocalSettings.php"
	succeed(t, []string{settings}, "php", root+"/maintenance/install.php", "--confpath="+dir, "--dbtype=sqlite", "--dbpath="+dir, "--server="+frontURL, "--scriptpath=",
		"--pass="+appPassword, "Wiki", "Ann")
	writeFile(t, dir+"/LocalSettings.php", string(must(os.ReadFile(dir+"/LocalSettings.php")))+
		fmt.Sprintf("\n$wgEnableUploads = true; $wgUploadDirectory = '%s/images'; $wgCacheDirectory = '%[1]s/cache'; $wgJobRunRate = 0; $wgMaxImageArea = 1;", dir))
	startPHP(t, root, settings)
	d := beginDay(t, "mediawiki")

	const login, editor, uploads = "/index.php?title=Special:UserLogin", "/index.php?title=Needle&action=", "/index.php?title=Special:Upload"
	d.submit(login, formOn(d.visit(login), "title", "Special:UserLogin", "wpName", "Ann", "wpPassword", appPassword), "Log out")
	d.submit(editor+"submit", formOn(d.visit(editor+"edit"), "wpTextbox1", "Found in a haystack.", "wpSave", "Save", "title", "Needle"), "Found in a haystack.")
	for _, page := range []string{editor + "history", editor + "view&diff=cur&oldid=1", "/index.php?search=haystack", "/index.php/Special:RecentChanges"} {
		d.visit(page)
	}
	d.upload(uploads, "wpUploadFile", formOn(d.visit(uploads), "title", "Special:Upload", "wpDestFile", "Picture.png", "wpUpload", "1", "wpIgnoreWarning", "1", "wpSourceType", "file"), "File:Picture.png")
	d.end(true)
}
