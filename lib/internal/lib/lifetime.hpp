// State that must stay usable in a user's static destructor, and in the child of a fork.
#pragma once

#include <pthread.h>

#include <mutex>
#include <utility>

namespace tare {

/// This thread's T. Unlike a plain thread_local, it is made anew if a later destructor asks for it.
template <class T>
T& per_thread() {
  thread_local T* instance = nullptr;
  struct Owner {
    ~Owner() { delete std::exchange(instance, nullptr); }
  };
  if (instance == nullptr) [[unlikely]] {
    instance = new T;
    thread_local const Owner owner;
  }
  return *instance;
}

/// The one mutex of `Owner`. `fork` waits for it, so that no child finds it held by a lost thread.
template <class Owner>
std::mutex& fork_safe_mutex() {
  static std::mutex* const mutex = [] {
    const auto unlock = [] { fork_safe_mutex<Owner>().unlock(); };
    pthread_atfork([] { fork_safe_mutex<Owner>().lock(); }, unlock, unlock);
    return new std::mutex;
  }();
  return *mutex;
}

}  // namespace tare
