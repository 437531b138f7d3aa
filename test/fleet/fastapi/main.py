from urllib.request import urlopen

from fastapi import FastAPI, Response

app = FastAPI()


@app.get("/")
def index():
    return Response(urlopen("http://backend/").read())
