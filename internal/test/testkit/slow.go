package testkit

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"
)

// Exchange is a request on a connection of its own, whose body is sent by hand and whose answer is not read beyond its headers.
type Exchange struct {
	net.Conn
	// Status gets the answer's status, or 0 if the connection ends first.
	Status <-chan int
}

// Begin sends the headers of a request whose body has that length. headers are names and values in turn.
// The connection is closed when the test ends.
func (c Client) Begin(route string, length int, headers ...string) Exchange {
	c.T.Helper()
	host := strings.TrimPrefix(c.URL, "http://")
	conn, err := net.Dial("tcp", host)
	Check(c.T, err)
	c.T.Cleanup(func() { conn.Close() })
	// Otherwise the kernel may take in many megabytes of an answer.
	Check(c.T, conn.(*net.TCPConn).SetReadBuffer(64<<10))
	request := fmt.Sprintf("%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n", route, host, c.Key, length)
	for i := 0; i < len(headers); i += 2 {
		request += headers[i] + ": " + headers[i+1] + "\r\n"
	}
	_, err = fmt.Fprint(conn, request, "\r\n")
	Check(c.T, err)
	status := make(chan int, 1)
	go func() {
		defer close(status)
		if response, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil { //nolint:bodyclose // Closing it would read it.
			status <- response.StatusCode
		}
	}()
	return Exchange{conn, status}
}

// Trickle sends a body of 8 MiB of spaces, just faster than the slowest pace that a frontend allows.
func (c Client) Trickle(route string) Exchange {
	c.T.Helper()
	const size, piece = 8 << 20, 16 << 10
	x := c.Begin(route, size)
	go func() {
		spaces, ticks := bytes.Repeat([]byte(" "), piece), time.Tick(100*time.Millisecond)
		for range size / piece {
			if _, err := x.Write(spaces); err != nil {
				return
			}
			<-ticks
		}
	}()
	return x
}
