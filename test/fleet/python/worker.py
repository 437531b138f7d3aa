from urllib.request import urlopen

while True:
    urlopen("http://backend/next").read()
    urlopen("http://backend/").read()
    urlopen("http://backend/done").read()
