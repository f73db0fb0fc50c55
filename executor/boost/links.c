#include "executor/boost/links.h"

#include "common/array.h"

#include <dirent.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/stat.h>

/* The inode tells a socket from a later one with the same descriptor. */
struct link_socket {
    int fd;
    ino_t inode;
};

typedef ARRAY(struct link_socket) socket_list;

static _Thread_local socket_list earlier, links;

/* 0 unless it is a socket. */
static ino_t socket_inode(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static socket_list list_sockets(void) {
    socket_list sockets = {0};
    DIR *folder = opendir("/proc/self/fd");
    if (folder == NULL)
        return sockets;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        int fd = entry->d_name[0] == '.' ? -1 : (int)strtol(entry->d_name, NULL, 10);
        ino_t inode = fd < 0 ? 0 : socket_inode(fd);
        if (inode != 0)
            array_push(&sockets, (struct link_socket){fd, inode});
    }
    closedir(folder);
    return sockets;
}

/* 0 unless it is an Internet socket that does not listen. */
static uint16_t connected_port(int fd) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};
    int listens = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof(listens)}) != 0 ||
        listens || getsockname(fd, &address.any, &(socklen_t){sizeof(address)}) != 0)
        return 0;
    if (address.any.sa_family == AF_INET)
        return ntohs(address.v4.sin_port);
    return address.any.sa_family == AF_INET6 ? ntohs(address.v6.sin6_port) : 0;
}

void links_expect(void) {
    links_forget();
    earlier = list_sockets();
}

void links_note(uint16_t tracker_port) {
    socket_list now = list_sockets();
    array_each (candidate, &now) {
        uint16_t port = connected_port(candidate->fd);
        bool is_link = port != 0 && port != tracker_port;
        array_each (old, &earlier)
            is_link &= old->inode != candidate->inode;
        if (is_link)
            array_push(&links, *candidate);
    }
    array_free(&now);
    array_free(&earlier);
}

void links_forget(void) {
    array_free(&earlier);
    array_free(&links);
}

bool links_are_broken(void) {
    array_each (link, &links) {
        struct pollfd hang_up = {.fd = link->fd, .events = POLLRDHUP};
        if (socket_inode(link->fd) == link->inode && poll(&hang_up, 1, 0) > 0)
            return true;
    }
    return false;
}
