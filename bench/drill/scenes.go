package drill

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"seawall/bench/internal/loopback"
)

// Scenes lists the drills of honest traffic.
func Scenes() []Scene {
	return []Scene{
		{Name: "a page of 1,000 images, HTTP/1.1", play: heavyPage(browserConns)},
		{Name: "a page of 1,000 images, HTTP/2", Secure: true, play: heavyPage(browserStreams)},
		{Name: "an office opens the site", play: officeOpens},
		{Name: "an office loses its line", play: officeLosesItsLine},
		{Name: "20 downloads of 100 MB at 1 Mbit/s", play: slowDownloads(20, 100e6, 125_000, 100*time.Millisecond)},
		{Name: "1,000 downloads of 20 MB at 16 KiB/s", play: slowDownloads(1000, 20e6, 16<<10, time.Millisecond)},
		{Name: "slow uploads", play: slowUploads},
		{Name: "phones on a lossy line", Secure: true, play: lossyPhones},
	}
}

func (s *scenery) scaled(full int) int { return max(1, int(float64(full)*s.scale)) }

func household(i int) loopback.Client { return loopback.Client{Group: 1, Index: i} }

func heavyPage(atOnce int) func(context.Context, *scenery) {
	return func(ctx context.Context, s *scenery) {
		b := s.newBrowser(household(0), atOnce, nil)
		defer b.close()
		b.loadPage(ctx, s.scaled(1000))
	}
}

// officeOpens has 50 people behind one address load a page of 50 images at once. Every tenth then sends a large file.
func officeOpens(ctx context.Context, s *scenery) {
	browsers := make([]*honestBrowser, s.scaled(50))
	together(len(browsers), func(i int) {
		browsers[i] = s.newBrowser(household(0), browserConns, nil)
		browsers[i].loadPage(ctx, 50)
		if i%10 == 0 {
			browsers[i].upload(ctx, 8<<20, 0)
		}
	})
	for _, b := range browsers {
		b.close()
	}
}

// officeLosesItsLine leaves 30 heads unfinished, which are not counted. When the line is back, a page must load.
func officeLosesItsLine(ctx context.Context, s *scenery) {
	together(30, func(int) {
		conn, err := household(0).Dial(ctx, s.port)
		if err != nil {
			s.count(err)
			return
		}
		defer loopback.Reset(conn)
		_, _ = io.WriteString(conn, openHead(http.MethodGet, "/0")) // its fate does not matter
		sleep(ctx, s.length)
	})
	b := s.newBrowser(household(0), browserConns, nil)
	defer b.close()
	b.loadPage(ctx, 50)
}

// slowDownloads count as served if they are still connected at the scene's end.
func slowDownloads(clients, size, perSecond int, apart time.Duration) func(context.Context, *scenery) {
	return func(ctx context.Context, s *scenery) {
		together(s.scaled(clients), func(i int) {
			sleep(ctx, time.Duration(i)*apart)
			s.count(s.downloadSteadily(ctx, household(i), size, perSecond))
		})
	}
}

func (s *scenery) downloadSteadily(ctx context.Context, at loopback.Client, size, perSecond int) error {
	var socket *net.TCPConn
	b := s.newBrowser(at, 1, func(conn *net.TCPConn) net.Conn {
		socket = conn
		return conn
	})
	defer b.close()
	body, err := b.ask(ctx, size, nil, 0)
	if err != nil {
		return err
	}
	defer body.Close()
	wanted := min(int64(s.length.Seconds()*float64(perSecond)), int64(size))
	_, err = io.CopyN(io.Discard, &pacedReader{from: body, perSecond: perSecond}, wanted)
	if err == nil && !loopback.Established(socket) {
		return net.ErrClosed // a read would show that only once the buffer had drained
	}
	return err
}

// slowUploads go at 512 bytes to 256 KiB a second, for as long as the scene lasts or up to 8 MiB.
func slowUploads(ctx context.Context, s *scenery) {
	together(s.scaled(50), func(i int) {
		b, perSecond := s.newBrowser(household(i), 1, nil), 512<<(i%10)
		defer b.close()
		b.upload(ctx, min(int(s.length.Seconds()*float64(perSecond)), 8<<20), perSecond)
	})
}

// lossyPhones share a carrier's address. Each loads a page, and then sends a photo.
func lossyPhones(ctx context.Context, s *scenery) {
	together(s.scaled(30), func(int) {
		b := s.newBrowser(household(0), browserStreams, func(conn *net.TCPConn) net.Conn { return lossyLine{conn} })
		defer b.close()
		b.loadPage(ctx, 20)
		b.upload(ctx, 128<<10, 0)
	})
}
