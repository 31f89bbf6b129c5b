import time


def eventually(check):
    """Half a minute is far more than anything takes, also on a busy machine."""
    for _ in range(300):
        if check():
            return True
        time.sleep(0.1)
    return False
