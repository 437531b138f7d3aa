from urllib.request import urlopen


def work():
    urlopen("http://backend/").read()
    urlopen("http://backend/done").read()
