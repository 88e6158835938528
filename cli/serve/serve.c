/* mtracer serve.
 *
 * Collectors are asked only when a request comes, and after each asking they rest. Requests wait
 * for the end of that rest, and then share one asking; so each gets the heap of a moment after it
 * came, and their number makes no difference to the traced programs. */
#include "base/now.h"
#include "base/text.h"
#include "cli/args/processes.h"
#include "cli/args/view_options.h"
#include "cli/serve/address.h"
#include "cli/serve/answers.h"
#include "cli/serve/connections.h"
#include "cli/serve/pages.h"
#include "protocol/settings.h"

#include <event2/event.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

/* Scrapers commonly give up after 10 s. Past this wait, a request gets the last answer and its age.
 */
enum { LONGEST_WAIT_MS = 4000 };
enum { HTTP_FORBIDDEN_STATUS = 403, SECRET_BYTES = 16, NICENESS = 10 };

struct question {
    struct evhttp_request *request;
    enum route route;
    int pid;
};

struct server {
    struct answers answers;
    struct connections *connections;
    struct event *end_of_rest;
    VEC(struct question) waiting, awaiting_pages;
    struct page_maker page_maker;
    bool checks_host;
    char prefix[2 + 2 * SECRET_BYTES]; /* of every path: "/SECRET", or empty */
};

static void send_reply(struct evhttp_request *request, int status, const char *content_type) {
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    evhttp_add_header(headers, "Content-Type", content_type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Referrer-Policy", "no-referrer");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    evhttp_send_reply(request, status, NULL, NULL);
}

static void refuse(struct evhttp_request *request, int status, const char *cause) {
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", cause);
    send_reply(request, status, "text/plain; charset=utf-8");
}

static void send_answer(struct server *server, struct evhttp_request *request,
                        const struct answer *answer) {
    char age[24];
    snprintf(age, sizeof age, "%lld", (long long)(now_ms() - answer->of_ms) / 1000);
    evhttp_add_header(evhttp_request_get_output_headers(request), "Age", age);
    connections_note_reply(server->connections, request, answer->id,
                           evbuffer_get_length(answer->body));
    evbuffer_add_buffer_reference(evhttp_request_get_output_buffer(request), answer->body);
    send_reply(request, answer->status, answer->content_type);
}

static void answer_question(struct server *server, struct question question) {
    if (!answers_know(&server->answers, question.route, question.pid)) {
        refuse(question.request, HTTP_NOTFOUND, "no process that is served has that pid");
        return;
    }
    const struct answer *answer = answers_get(&server->answers, question.route, question.pid);
    if (answer) {
        send_answer(server, question.request, answer);
    } else if (server->awaiting_pages.count == CONNECTION_LIMIT) {
        refuse(question.request, HTTP_SERVUNAVAIL, "too many pages are awaited");
    } else {
        VEC_PUSH(server->awaiting_pages, question);
        if (!server->page_maker.child)
            page_maker_start(&server->page_maker, question.pid);
    }
}

static void on_page_made(void *context) {
    struct server *server = context;
    const struct answer *page = &server->answers.kept.items[server->answers.kept.count - 1];
    size_t left = 0;
    VEC_EACH (question, server->awaiting_pages) {
        if (question->pid == page->pid)
            send_answer(server, question->request, page);
        else
            server->awaiting_pages.items[left++] = *question;
    }
    server->awaiting_pages.count = left;
    if (left)
        page_maker_start(&server->page_maker, server->awaiting_pages.items->pid);
}

static void answer_waiting(evutil_socket_t unused, short events, void *context) {
    (void)unused, (void)events;
    struct server *server = context;
    answers_update(&server->answers);
    VEC_EACH (question, server->waiting)
        answer_question(server, *question);
    server->waiting.count = 0;
}

static void take_question(struct server *server, struct question question) {
    int64_t wait_ms = server->answers.next_read_ms - now_ms();
    if (wait_ms > LONGEST_WAIT_MS || server->waiting.count == CONNECTION_LIMIT) {
        answer_question(server, question);
        return;
    }
    wait_ms = MAX(wait_ms, 0);
    if (!server->waiting.count)
        evtimer_add(server->end_of_rest,
                    (&(struct timeval){wait_ms / 1000, wait_ms % 1000 * 1000}));
    VEC_PUSH(server->waiting, question);
}

/* Else a web page could read ours, through a name of its own that it points at loopback. */
static bool names_only_loopback(struct evhttp_request *request) {
    const char *in_target = evhttp_uri_get_host(evhttp_request_get_evhttp_uri(request));
    for (const struct evkeyval *header = evhttp_request_get_input_headers(request)->tqh_first;
         header; header = header->next.tqe_next)
        if (!strcasecmp(header->key, "Host") && !address_host_is_loopback(header->value))
            return false;
    return !in_target || address_host_is_loopback(in_target);
}

static bool parse_pid(const char *query, int *pid) {
    struct evkeyvalq fields;
    bool ok = !evhttp_parse_query_str(text_or(query, ""), &fields);
    const char *text = evhttp_find_header(&fields, "pid");
    if (ok && text)
        ok = settings_parse_count(text, 1, INT_MAX, (uint32_t *)pid);
    evhttp_clear_headers(&fields);
    return ok;
}

/* What follows the prefix, or NULL. Its time does not tell how much of the secret was right. */
static const char *route_in(const struct server *server, const char *path) {
    size_t length = strlen(server->prefix);
    if (!path || strlen(path) < length)
        return NULL;
    unsigned difference = 0;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(path[i] ^ server->prefix[i]);
    return difference ? NULL : path + length;
}

static void on_request(struct evhttp_request *request, void *context) {
    struct server *server = context;
    const struct evhttp_uri *target = evhttp_request_get_evhttp_uri(request);
    struct question question = {.request = request};
    const char *path = route_in(server, evhttp_uri_get_path(target));
    while (question.route < ROUTES && !text_same(path, route_paths[question.route]))
        question.route++;
    if (server->checks_host && !names_only_loopback(request)) {
        refuse(request, HTTP_FORBIDDEN_STATUS, "the Host must be localhost or a loopback address");
    } else if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Allow", "GET, HEAD");
        refuse(request, HTTP_BADMETHOD, "this server only reads");
    } else if (!path) {
        refuse(request, HTTP_NOTFOUND,
               "use the URL that `mtracer serve` printed, or give it --listen");
    } else if (question.route == ROUTES) {
        refuse(request, HTTP_NOTFOUND,
               "the paths are /, /debug/pprof/heap, /debug/pprof/allocs and /metrics");
    } else if (!parse_pid(evhttp_uri_get_query(target), &question.pid)) {
        refuse(request, HTTP_BADREQUEST, "the query is malformed, or its pid is not a process id");
    } else {
        take_question(server, question);
    }
}

static bool choose_subject(const struct arguments *arguments, struct subject *subject,
                           struct error *err) {
    const struct text_list *operands = &arguments->operands;
    subject->takes_descendants = arguments_value(arguments, OPTION_FAMILY);
    VEC_EACH (word, *operands) {
        struct traced traced;
        if (!**word || (*word)[strspn(*word, "0123456789")]) {
            subject->source = *word;
            if (operands->count > 1)
                return error_set(err, "serve takes pids, or one source");
            if (text_same(*word, "-"))
                return error_set(err, "serve cannot read standard input: give it a file");
            return true;
        }
        if (!traced_from_operand(*word, &traced, err))
            return false;
        VEC_PUSH(subject->pids, traced.pid);
    }
    return true;
}

static bool listen_on(struct server *server, struct event_base *base, struct evhttp *http,
                      const char *text, struct error *err) {
    union address address;
    if (!address_parse(text, &address, err))
        return error_wrap(err, "--listen");
    struct evconnlistener *listener = evconnlistener_new_bind(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
        CONNECTION_LIMIT, &address.any, sizeof address);
    if (!listener || !evhttp_bind_listener(http, listener) ||
        getsockname(evconnlistener_get_fd(listener), &address.any, &(socklen_t){sizeof address}))
        return error_errno(err, "cannot listen on %s", text);
    server->checks_host = address_is_loopback(&address);
    struct buffer place = {0};
    address_add(&place, &address);
    printf("http://%s%s/\n", buffer_text(&place), server->prefix);
    fflush(stdout);
    if (!server->checks_host)
        complain("warning: there is no authentication, so anyone who can reach %s can read command "
                 "lines, names and figures",
                 buffer_text(&place));
    VEC_FREE(place);
    return true;
}

static void stop(evutil_socket_t signal, short events, void *base) {
    (void)signal, (void)events;
    event_base_loopbreak(base);
}

static bool run_server(struct server *server, const char *address, struct error *err) {
    struct event_base *base = event_base_new();
    struct evhttp *http = NULL;
    if (base)
        http = evhttp_new(base);
    if (!http)
        return error_errno(err, "cannot start the server");
    struct event *on_interrupt = evsignal_new(base, SIGINT, stop, base);
    struct event *on_termination = evsignal_new(base, SIGTERM, stop, base);
    server->end_of_rest = evtimer_new(base, answer_waiting, server);
    server->page_maker = (struct page_maker){
        .base = base, .answers = &server->answers, .on_made = on_page_made, .context = server};
    evsignal_add(on_interrupt, NULL);
    evsignal_add(on_termination, NULL);
    signal(SIGPIPE, SIG_IGN);
    server->connections = connections_new(base, http);
    evhttp_set_allowed_methods(http, UINT16_MAX); /* so that the refusal is ours */
    evhttp_set_gencb(http, on_request, server);
    bool ok = listen_on(server, base, http, address, err);
    if (ok)
        event_base_dispatch(base);
    VEC_EACH (question, server->waiting)
        refuse(question->request, HTTP_SERVUNAVAIL, "the server is ending");
    VEC_EACH (question, server->awaiting_pages)
        refuse(question->request, HTTP_SERVUNAVAIL, "the server is ending");
    page_maker_release(&server->page_maker);
    evhttp_free(http);
    connections_free(server->connections);
    event_free(on_interrupt);
    event_free(on_termination);
    event_free(server->end_of_rest);
    event_base_free(base);
    return ok;
}

/* Any user of the machine can connect to loopback. */
static bool choose_secret(struct server *server, struct error *err) {
    uint8_t secret[SECRET_BYTES];
    if (getentropy(secret, sizeof secret))
        return error_errno(err, "cannot choose a secret path");
    server->prefix[0] = '/';
    for (size_t i = 0; i < sizeof secret; i++)
        snprintf(server->prefix + 1 + 2 * i, 3, "%02x", secret[i]);
    return true;
}

static bool serve(struct server *server, const struct arguments *arguments, struct error *err) {
    struct answers *answers = &server->answers;
    if (!view_from_arguments(&answers->view, arguments, err) ||
        !choose_subject(arguments, &answers->present.subject, err))
        return false;
    if (answers->present.subject.source) { /* one that cannot be read is refused at once */
        answers_update(answers);
        if (answers->has_failed) {
            *err = answers->failure;
            return false;
        }
    }
    const char *address = arguments_value(arguments, OPTION_LISTEN);
    if (!address && !choose_secret(server, err))
        return false;
    return run_server(server, text_or(address, "127.0.0.1:0"), err);
}

int serve_main(struct arguments *arguments, struct error *err) {
    (void)!nice(NICENESS); /* the traced programs come first */
    struct server server = {0};
    bool ok = serve(&server, arguments, err);
    answers_release(&server.answers);
    VEC_FREE(server.waiting);
    VEC_FREE(server.awaiting_pages);
    return ok ? STATUS_DONE : STATUS_FAILED;
}
